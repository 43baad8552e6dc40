/* The step lines of a log: torchtitan's in all their forms, our own, and metrics.jsonl. */
#pragma once

#include "files/files.h"

/* Of a step or a validation. What a line lacks is NaN; only metrics.jsonl has those from `tokens`
 * on. */
typedef struct {
    double step, loss, tokens_per_second, memory_gib;
    double tokens, total_tokens_per_second; /* so far, and over all ranks */
    double seconds;                         /* of training so far, once step_log_time has run */
    double bits_per_byte, validated_tokens;
    bool is_sampled; /* known to be, without that count */
} step_record;

/* Start from {0}. */
typedef struct {
    byte_buffer steps, validations; /* step_record */
    bool has_prefix;                /* its lines start with a logger's text, as torchtitan's do */
} step_log;

static inline step_record *records_of(const byte_buffer *records) {
    return (step_record *)records->data;
}

static inline int64_t record_count(const byte_buffer *records) {
    return records->count / (int64_t)sizeof(step_record);
}

/* A file, a pipe or a run's folder. Free the log after a failure too. */
orthic_status step_log_read(const char *path, step_log *log, orthic_error *error);
void step_log_free(step_log *log);

/* Sets the seconds from the tokens and their rates. They leave out validating and saving, and go on
 * across a resume. */
void step_log_time(step_log *log);

typedef struct {
    double last_step, last_loss;
    double median_tokens_per_second; /* without step 1, which warms up */
    double peak_memory_gib;          /* 0 if no record has any */
    bool has_validation;             /* otherwise the next two are NaN */
    step_record best_validation, last_validation;
} step_summary;

/* Refuses a log without a step after the first. `name` is for that message. */
orthic_status step_log_summarize(const char *name, const step_log *log, step_summary *summary,
                                 orthic_error *error);

/* The best validation took only some of the held-out tokens that the last one took. */
static inline bool best_is_sampled(const step_summary *s) {
    return s->best_validation.is_sampled ||
           s->best_validation.validated_tokens < s->last_validation.validated_tokens;
}
