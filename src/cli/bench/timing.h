/* The method of `orthic bench`: contenders run interleaved, and each reports its median round. */
#pragma once

#include "threads/context.h"

enum { TIMING_ROUNDS = 5 };

typedef struct {
    orthic_status (*call)(void *argument, orthic_error *error);
    void *argument;
    orthic_device device;
    double seconds[TIMING_ROUNDS]; /* per call, from the fastest round to the slowest */
} contender;

/* Unless `peak` is NULL, also measures the FMA peak in each round: its median, in FLOP/s. */
orthic_status time_interleaved(orthic_context *context, contender *contenders, int count,
                               double *peak, orthic_error *error);

static inline double median_seconds(const contender *c) { return c->seconds[TIMING_ROUNDS / 2]; }

/* Half the range of the rounds, as a percentage of the median. */
static inline double spread_percent(const contender *c) {
    return 50 * (c->seconds[TIMING_ROUNDS - 1] - c->seconds[0]) / median_seconds(c);
}

/* Standard normal values on the heap, after a check that the memory is there. */
orthic_status random_array(int64_t count, uint64_t seed, float **values, orthic_error *error);

/* The same for a dense view of any dtype, whose data it sets. */
orthic_status random_tensor(uint64_t seed, orthic_tensor *tensor, orthic_error *error);

/* In row-major order. */
double element_of(const orthic_tensor *tensor, int64_t index);

orthic_status context_with_threads(int64_t threads, orthic_context **context, orthic_error *error);
