/* Orthic: optimizers. base.h has the conventions, and docs/optimizers.md the equations.
 *
 * The library keeps no optimizer object. The caller owns each parameter's state, and a step updates
 * weights and state in place. They may have any dtype and strides: arithmetic is float32, and
 * 16-bit tensors are rounded stochastically. */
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
    ORTHIC_NORMUON = 2,
    ORTHIC_DION = 3,
    ORTHIC_DION2 = 4,
    ORTHIC_NORDION2 = 5,
    ORTHIC_DION3 = ORTHIC_NORDION2,
    ORTHIC_LION = 6,
} orthic_algorithm;

/* The factor on the rate of an m x n matrix. */
typedef enum {
    ORTHIC_ADJUST_SPECTRAL_NORM = 0, /* sqrt(m / n) */
    ORTHIC_ADJUST_RMS_NORM = 1,      /* 0.2 sqrt(max(m, n)) */
    ORTHIC_ADJUST_NONE = 2,
    ORTHIC_ADJUST_ORIGINAL = 3, /* sqrt(max(1, m / n)), the default of torch.optim.Muon */
} orthic_adjust_lr;

/* What a group of parameters shares. Names and defaults are those of microsoft/dion. An algorithm
 * passes over the numbers of others, and one for matrices refuses a switch or a split that it
 * cannot honour. */
typedef struct {
    size_t struct_size;
    orthic_algorithm algorithm;
    orthic_adjust_lr adjust_lr; /* Dion has only the first */
    double lr, weight_decay, epsilon;
    double mu;                /* the momentum of the matrix algorithms; Dion2's ef_decay */
    double beta1, beta2;      /* of AdamW and Lion */
    double muon_beta2;        /* of NorMuon and NorDion2 */
    double fraction;          /* of Dion2 and NorDion2; Dion's rank_fraction */
    int64_t rank_multiple_of; /* of Dion */
    bool nesterov, cautious_wd;
    /* The last two axes hold the matrices, unless one of these three says otherwise. */
    bool flatten;               /* one matrix: the first axis by all others */
    int64_t num_heads;          /* so many equal blocks of a matrix's rows */
    const int64_t *split_sizes; /* NULL, or the rows of each of `split_count` blocks */
    int64_t split_count;
    /* NULL is Polar Express. Its epsilon is not used: the one above is. */
    const orthic_newton_schulz_options *newton_schulz;
    /* Of Muon and NorMuon: gradients enter the momentum times 1 - dampening. At mu, the momentum is
     * an average, as in torch.optim.Muon. */
    double dampening;
} orthic_optimizer_options;

static inline orthic_optimizer_options orthic_optimizer_defaults(orthic_algorithm algorithm) {
    orthic_optimizer_options options;
    memset(&options, 0, sizeof options);
    options.struct_size = sizeof options;
    options.algorithm = algorithm;
    options.lr = options.weight_decay = 0.01;
    options.epsilon = 1e-8;
    options.mu = options.beta2 = options.muon_beta2 = 0.95;
    options.beta1 = 0.9;
    options.fraction = algorithm == ORTHIC_DION ? 1 : 0.25;
    options.rank_multiple_of = options.num_heads = 1;
    return options;
}

/* Whether Dion2 selects rows or columns, and whether Dion's P spans the rows or the columns. */
typedef enum {
    ORTHIC_AXIS_BY_SHAPE = 0,
    ORTHIC_AXIS_ROWS = 1,
    ORTHIC_AXIS_COLUMNS = 2
} orthic_axis;

typedef struct {
    size_t struct_size;
    const orthic_optimizer_options *options;
    orthic_tensor weight;
    orthic_tensor grad; /* left empty, the parameter is skipped, decay included */
    uint64_t seed;      /* of stochastic rounding: one per parameter, and equal among replicas */

    /* The state. orthic_parameter_shapes says which tensors the algorithm has. */
    orthic_tensor momentum, variance; /* start as zeros */
    orthic_tensor q;                  /* starts as normal draws */
    int64_t step;                     /* updates done; a step that changes the parameter adds 1 */

    /* The rest is for orthic_optimizer_phase. These tensors are dense float32. */
    orthic_tensor direction, factor;
    orthic_tensor factor_norms; /* optional: the norms of factor's rows, if it is only a part */
    int32_t *selected;          /* Dion2 and NorDion2: room for `selected_count` per matrix */
    /* Where the weight is a shard. Zeros mean that it is not. */
    int64_t whole_rows, whole_cols; /* of each matrix: they decide the rate's factor and the rank */
    int64_t selected_count;         /* slices to select, in place of a fraction of its own */
    orthic_axis axis;
} orthic_parameter;

static inline orthic_parameter orthic_parameter_defaults(const orthic_optimizer_options *options) {
    orthic_parameter parameter;
    memset(&parameter, 0, sizeof parameter);
    parameter.struct_size = sizeof parameter;
    parameter.options = options;
    return parameter;
}

/* From the options and the weight's shape, sets momentum, variance, q, direction and factor to
 * dense float32 views without data, or to empty views where the algorithm has none. Also sets
 * selected_count and axis. The caller then supplies memory, and may change the state's dtypes. */
ORTHIC_API orthic_status orthic_parameter_shapes(orthic_parameter *parameter, orthic_error *error);

/* Fills a tensor with standard normal draws that depend on the seed alone, as Dion's q needs. */
ORTHIC_API orthic_status orthic_fill_normal(orthic_context *context, const orthic_tensor *tensor,
                                            uint64_t seed, orthic_error *error);

/* Updates an array of parameters of any mix of shapes and algorithms, over all threads.
 *
 * Gradients are only read. If max_grad_norm is above 0 and their joint norm exceeds it, they count
 * as scaled down to it. `grad_norm`, unless NULL, receives the norm before that. If a gradient has
 * a NaN or an infinity the status is ORTHIC_NOT_FINITE. After any failure nothing has changed.
 * Weights that overlap are updated one after the other. Only the first call with given shapes
 * allocates. */
ORTHIC_API orthic_status orthic_optimizer_step(orthic_context *context,
                                               orthic_parameter *parameters, int64_t count,
                                               double max_grad_norm, double *grad_norm,
                                               orthic_error *error);

/* The same for a caller that has the gradients' joint norm already, from orthic_gradient_norm or
 * from its own clipping. That spares a pass over the gradients. A `grad_norm` that is not finite
 * gives ORTHIC_NOT_FINITE; one that is finite is trusted to mean that all gradients are. */
ORTHIC_API orthic_status orthic_optimizer_step_with_norm(orthic_context *context,
                                                         orthic_parameter *parameters,
                                                         int64_t count, double max_grad_norm,
                                                         double grad_norm, orthic_error *error);

/* The same update in parts, between which the caller may exchange `direction` and `factor` with
 * other processes. A phase does nothing for an algorithm that lacks it. The second needs only
 * `direction` and the weight's shape, so a process can run it for a matrix that it does not hold.
 */
typedef enum {
    ORTHIC_PHASE_PREPARE = 0,       /* gradient to state and direction; all of AdamW and Lion */
    ORTHIC_PHASE_ORTHOGONALIZE = 1, /* direction to direction */
    ORTHIC_PHASE_PROJECT = 2,       /* Dion: momentum and direction to factor */
    ORTHIC_PHASE_APPLY = 3,         /* direction and factor to weight and state; counts the step */
} orthic_phase;

/* The gradients' joint norm, which is not finite if an element is not. Changes nothing. Ranks use
 * it to agree on skipping a step, and on `grad_scale`. */
ORTHIC_API orthic_status orthic_gradient_norm(orthic_context *context,
                                              const orthic_parameter *parameters, int64_t count,
                                              double *norm, orthic_error *error);

/* Gradients count as multiplied by `grad_scale`. The first phase refuses any that is not finite. */
ORTHIC_API orthic_status orthic_optimizer_phase(orthic_context *context, orthic_phase phase,
                                                orthic_parameter *parameters, int64_t count,
                                                double grad_scale, orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
