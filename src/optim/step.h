/* The optimizer step, for callers inside the project. */
#pragma once

#include "orthic/optim.h"
#include "threads/context.h"

/* Allocates all that steps on these parameters will need. */
orthic_status optimizer_reserve(orthic_context *context, orthic_parameter *parameters,
                                int64_t count, orthic_error *error);

/* What a gradient of that norm is multiplied by. A `most` of 0 is no limit. */
static inline double clip_factor(double most, double norm) {
    return most > 0 && norm > most ? most / norm : 1;
}

/* The scratch that some parameters' jobs need. Start from {0}. */
typedef struct {
    int64_t largest, total;
    int64_t plan; /* the bytes of the descriptions of all parameters and jobs */
} optimizer_scratch;

/* Adds a parameter, whose tensors need not have data yet. */
void optimizer_scratch_add(optimizer_scratch *scratch, const orthic_parameter *parameter);

/* About the most that so many threads need: a job each, and no job twice. */
static inline int64_t optimizer_scratch_bytes(optimizer_scratch scratch, int threads) {
    return size_add(scratch.plan, min_i64(size_mul(threads, scratch.largest), scratch.total));
}

/* About the multiply-adds of a parameter's update. Its tensors need no data. */
double optimizer_work(const orthic_parameter *parameter);

/* Makes room for single phases, too. */
orthic_status optimizer_reserve_phases(orthic_context *context, orthic_parameter *parameters,
                                       int64_t count, orthic_error *error);
