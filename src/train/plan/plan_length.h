/* How many steps a run takes, and at which rates. */
#pragma once

#include "train/trainer.h"

/* Once the data is read: sets num_iterations by epochs, or for fine-tuning that is given no length.
 */
orthic_status plan_length(trainer *t, const orthic_settings *given, orthic_error *error);

/* Once the first step is known. */
orthic_status plan_schedule(trainer *t, orthic_error *error);
