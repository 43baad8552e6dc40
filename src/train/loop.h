/* The training loop. */
#pragma once

#include "train/trainer.h"

/* Trains from the state's step to the last, and saves. */
orthic_status trainer_loop(trainer *t, orthic_error *error);

/* The same steps without validation and files. */
orthic_status trainer_steps(trainer *t, orthic_error *error);
