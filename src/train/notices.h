/* What a run tells the user at its start and its end. */
#pragma once

#include "train/trainer.h"

void trainer_describe(const trainer *t);
/* What the run's folder holds. */
void trainer_describe_folder(const trainer *t);
void trainer_conclude(const trainer *t);
