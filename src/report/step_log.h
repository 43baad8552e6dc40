/* The step lines of a log: torchtitan's in all their forms, our own, and metrics.jsonl. */
#pragma once

#include "files/files.h"

/* What a line lacks is NaN. */
typedef struct {
    double step, loss, tokens_per_second, memory_gib;
} step_record;

/* Appends the records of a file, a pipe or a run's folder. Validation lines are skipped. */
orthic_status step_log_read(const char *path, byte_buffer *records, orthic_error *error);

typedef struct {
    double last_step, last_loss;
    double median_tokens_per_second; /* without step 1, which warms up */
    double peak_memory_gib;          /* 0 if no record has any */
} step_summary;

/* Refuses records without a step after the first. `name` is for that message. */
orthic_status step_log_summarize(const char *name, const byte_buffer *records,
                                 step_summary *summary, orthic_error *error);
