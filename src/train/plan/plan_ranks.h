/* What the ranks of a run must agree on. */
#pragma once

#include "train/trainer.h"

/* Refuses a rank whose settings, data, state or weights differ from the first's. All call it. */
orthic_status check_ranks_match(trainer *t, orthic_error *error);
