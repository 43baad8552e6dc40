/* How many steps a run takes, and at which rates. */
#pragma once

#include "train/trainer.h"

/* Once the data is read: sets num_iterations by epochs, or for fine-tuning that is given no length.
 */
orthic_status plan_length(trainer *t, const orthic_settings *given, orthic_error *error);

/* Once the first step is known. */
orthic_status plan_schedule(trainer *t, orthic_error *error);

static inline bool length_is_known(const run_settings *s) {
    return isnan(s->epochs) || s->data.text[0];
}
orthic_status check_length_is_known(const run_settings *settings, orthic_error *error);
