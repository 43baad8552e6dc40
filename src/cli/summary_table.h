/* Runs side by side, as a table or as JSON. Speed-ups are over the first. */
#pragma once

#include "report/step_log.h"

typedef struct {
    const char *name;
    bool is_emulated;
    step_summary summary;
} summary_row;

/* `what` is the heading of the names' column, or their key in JSON. */
void summary_print_table(const char *what, const summary_row *rows, int count);
orthic_status summary_print_json(const char *what, const summary_row *rows, int count,
                                 orthic_error *error);
