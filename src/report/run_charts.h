/* The charts of a report: several runs or logs, against steps, tokens or time. */
#pragma once

#include "report/step_log.h"

typedef struct {
    const char *name;
    step_log log;
} run_log;

/* In the order of the flag's choices. */
typedef enum { AGAINST_STEPS, AGAINST_TOKENS, AGAINST_TIME } plot_axis;

/* Validation loss and bits per byte where any run has them; then loss, speed and memory. Refuses a
 * log that lacks what the axis needs. */
orthic_status run_logs_plot(const run_log *runs, int count, plot_axis against, const char *path,
                            orthic_error *error);
