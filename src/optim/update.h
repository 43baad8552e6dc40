/* From the caller's parameter to a checked update, and to its jobs. */
#pragma once

#include "optim/shapes.h"

/* Reads the options and the weight's shape, but no data. */
orthic_status update_describe(const void *parameter, update *u, orthic_error *error);

/* A whole update keeps its direction in scratch; a single phase has the caller's. */
typedef struct {
    orthic_phase first, last;
} phase_range;

static inline bool is_whole_update(phase_range phases) { return phases.first != phases.last; }

bool update_is_skipped(const update *u, phase_range phases);

/* Also checks the tensors that the phases need, unless the update is skipped. */
orthic_status update_read(const void *parameter, phase_range phases, update *u,
                          orthic_error *error);

/* Puts each update into a later pass than the earlier ones whose weights overlap its own. Uses
 * the context's list of jobs. */
orthic_status updates_assign_passes(orthic_context *context, update *updates, int64_t count,
                                    int64_t *passes, orthic_error *error);

orthic_status options_check(const orthic_optimizer_options *options, const algorithm **method,
                            orthic_error *error);

int64_t update_job_count(const update *u);
/* Sets first, rows, cols and work. */
job update_job(const update *u, int64_t index);
