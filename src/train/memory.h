/* A run's memory. */
#pragma once

#include "train/trainer.h"

/* Decides whether the weights get packed copies. */
void trainer_plan_packing(trainer *t);

/* What the process will hold. */
int64_t trainer_bytes(const trainer *t);
/* Refuses a run that could not read its own checkpoints. */
orthic_status trainer_check_tensor_count(const trainer *t, orthic_error *error);
/* Refuses more than is available, with the key to lower. */
orthic_status trainer_check_memory(const trainer *t, orthic_error *error);
orthic_status trainer_allocate(trainer *t, orthic_error *error);
