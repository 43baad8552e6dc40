/* Warns of a model's options that have no effect, or that other programs will refuse. */
#pragma once

#include "train/trainer.h"

void warn_of_model_options(const trainer *t);
