/* A run's memory. */
#pragma once

#include "train/trainer.h"

/* Decides whether the weights get packed copies. */
void trainer_plan_packing(trainer *t);

/* What the process will hold, beside mapped shards. */
int64_t trainer_bytes(const trainer *t);
/* Refuses more than is available, with the key to lower. */
orthic_status trainer_check_memory(const trainer *t, orthic_error *error);
orthic_status trainer_allocate(trainer *t, orthic_error *error);
