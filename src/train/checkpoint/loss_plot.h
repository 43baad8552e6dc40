/* A run's loss.svg. It ends with its own checksum, which tells it from a file of the user's. */
#pragma once

#include "orthic/train.h"

/* Draws the run's metrics up to `step`. Another file of that name is set aside first. */
orthic_status loss_plot_write(const char *run, int64_t step, const orthic_callbacks *callbacks,
                              orthic_error *error);
