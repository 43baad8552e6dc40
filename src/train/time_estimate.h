/* Tells the user how long a run on conversations will take. */
#pragma once

#include "train/trainer.h"

typedef struct {
    double step_seconds;       /* 0 if there is nothing more to say */
    double validation_seconds; /* of all that are to come */
} time_estimate;

/* Before the first step: from the operations of the next batches, and the processor's peak rates.
 * `peak` is that of the run's fastest arithmetic. */
time_estimate time_estimate_report(trainer *t, double peak);

/* After each step. Once some have been timed, it gives a better estimate if that differs much. */
void time_estimate_correct(const trainer *t, time_estimate *estimate);
