/* Runs some phases of one job: lays out its arrays, stages what is not dense float32, and stores.
 */
#pragma once

#include "optim/update.h"

int64_t task_scratch_bytes(const update *u, const job *part, phase_range phases);
void task_run(const update *u, const job *part, phase_range phases, orthic_context *context);

/* The second phase of the algorithms that use Newton-Schulz. */
void orthogonalize_direction(task *t);

/* NorMuon's rule on the direction's `count` rows, whose variances are at `places` (NULL: in order).
 * Updates those, and writes each row's factor to t->spare. */
void normalize_rows(const task *t, int64_t count, const int32_t *places);
