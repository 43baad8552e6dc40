/* Warns of a model's options that have no effect, or that other programs will refuse. */
#pragma once

#include "train/trainer.h"

/* Adds to ignored_keys those that are given, but belong to a scaling or experts that `s` lacks. */
void note_unused_model_keys(const orthic_settings *given, run_settings *s);

void warn_of_model_options(const trainer *t);
