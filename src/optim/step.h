/* The optimizer step, for callers inside the project. */
#pragma once

#include "orthic/optim.h"
#include "threads/context.h"

/* Allocates all that steps on these parameters will need. */
orthic_status optimizer_reserve(orthic_context *context, orthic_parameter *parameters,
                                int64_t count, orthic_error *error);

/* About the scratch that a thread needs for a parameter whose tensors need not have data yet. */
int64_t optimizer_scratch_bytes(const orthic_parameter *parameter);

/* About the multiply-adds of a parameter's update. Its tensors need no data. */
double optimizer_work(const orthic_parameter *parameter);

/* A step for gradients that are known to be finite, and count as multiplied by `grad_scale`. */
orthic_status optimizer_apply(orthic_context *context, orthic_parameter *parameters, int64_t count,
                              double grad_scale, orthic_error *error);

/* Makes room for single phases, too. */
orthic_status optimizer_reserve_phases(orthic_context *context, orthic_parameter *parameters,
                                       int64_t count, orthic_error *error);

/* What a gradient of that norm is multiplied by. A `most` of 0 is no limit. */
static inline double clip_factor(double most, double norm) {
    return most > 0 && norm > most ? most / norm : 1;
}
