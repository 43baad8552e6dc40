/* Orthic: optimizers. base.h has the conventions, and docs/optimizers.md the equations.
 *
 * The library keeps no optimizer object. The caller owns each parameter's state, which starts at
 * zero, and a step updates weights and state in place. */
#ifndef ORTHIC_OPTIM_H
#define ORTHIC_OPTIM_H

#include <string.h>

#include "orthic/ops.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ORTHIC_ADAMW = 0,
    ORTHIC_MUON = 1,
} orthic_algorithm;

/* The factor on the rate of an m x n matrix. */
typedef enum {
    ORTHIC_ADJUST_SPECTRAL_NORM = 0, /* sqrt(m / n) */
    ORTHIC_ADJUST_RMS_NORM = 1,      /* 0.2 sqrt(max(m, n)) */
    ORTHIC_ADJUST_NONE = 2,
} orthic_adjust_lr;

/* What a group of parameters shares. Names and defaults are those of microsoft/dion. */
typedef struct {
    size_t struct_size;
    orthic_algorithm algorithm;
    orthic_adjust_lr adjust_lr;
    double lr, weight_decay, epsilon;
    double mu;           /* Muon's momentum */
    double beta1, beta2; /* AdamW's */
    bool nesterov, cautious_wd;
    /* NULL is Polar Express. Its epsilon is not used: the one above is. */
    const orthic_newton_schulz_options *newton_schulz;
} orthic_optimizer_options;

static inline orthic_optimizer_options orthic_optimizer_defaults(orthic_algorithm algorithm) {
    orthic_optimizer_options options = {sizeof options, algorithm, ORTHIC_ADJUST_SPECTRAL_NORM,
                                        0.01,           0.01,      1e-8,
                                        0.95,           0.9,       0.95,
                                        false,          false,     NULL};
    return options;
}

typedef struct {
    size_t struct_size;
    const orthic_optimizer_options *options;
    orthic_tensor weight;
    orthic_tensor grad;     /* left empty, the parameter is skipped, decay included */
    orthic_tensor momentum; /* the weight's shape */
    orthic_tensor variance; /* AdamW: the weight's shape */
    int64_t step;           /* updates done; a step that changes the parameter adds 1 */
} orthic_parameter;

static inline orthic_parameter orthic_parameter_defaults(const orthic_optimizer_options *options) {
    orthic_parameter parameter;
    memset(&parameter, 0, sizeof parameter);
    parameter.struct_size = sizeof parameter;
    parameter.options = options;
    return parameter;
}

/* Updates an array of parameters of any mix of shapes and algorithms, over all threads.
 *
 * Gradients are only read. If max_grad_norm is above 0 and their joint norm exceeds it, they count
 * as scaled down to it. `grad_norm`, unless NULL, receives the norm before that. If a gradient has
 * a NaN or an infinity the status is ORTHIC_NOT_FINITE. After any failure nothing has changed.
 * Only the first call with given shapes allocates. */
ORTHIC_API orthic_status orthic_optimizer_step(orthic_context *context,
                                               orthic_parameter *parameters, int64_t count,
                                               double max_grad_norm, double *grad_norm,
                                               orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
