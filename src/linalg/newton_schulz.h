/* The Newton-Schulz iteration: its plan, and its run on one dense float32 matrix or on a GPU. */
#pragma once

#include "kernels/kernels.h"
#include "orthic/ops.h"

typedef struct {
    const double (*coefficients)[3]; /* [steps] of (a, b, c) */
    int steps;
    double safety, epsilon; /* the input is divided by safety * norm + epsilon */
    orthic_iteration_form form;
    bool is_normalized; /* the caller has divided it already */
    bool allows_bfloat16;
    double least_norm; /* a lower bound on that divisor */
    bool allows_int8;
} newton_schulz_recipe;

/* Checks the options, which may be NULL, and looks up their table. */
orthic_status newton_schulz_recipe_of(const orthic_newton_schulz_options *options,
                                      newton_schulz_recipe *recipe, orthic_error *error);

/* What a matrix of that norm is multiplied by first. */
static inline double newton_schulz_factor(const newton_schulz_recipe *recipe, double norm) {
    const double divisor = recipe->safety * norm + recipe->epsilon; /* keeps a NaN */
    return norm == 0 ? 0 : 1 / (divisor < recipe->least_norm ? recipe->least_norm : divisor);
}

/* The steps that run on one R, from `step` on, for an X with that shorter and longer side. */
int newton_schulz_run_length(const newton_schulz_recipe *recipe, int64_t side, int64_t length,
                             int step);

/* About the multiply-adds of a call. */
double newton_schulz_work(const newton_schulz_recipe *recipe, int64_t rows, int64_t cols);

typedef struct {
    int64_t rows, cols;
    float *x, *spare;  /* [rows, cols] */
    float *squares[4]; /* each [side, side], of the shorter side */
} newton_schulz_buffers;

newton_schulz_buffers newton_schulz_lay_out(arena *memory, int64_t rows, int64_t cols);

/* What `allows_bfloat16` leads to here, for a matrix whose shorter side is `side`. */
operand_format newton_schulz_format(const orthic_context *context, int64_t side);

/* Whether `allows_int8` leads to int8 here, for a square matrix of that side. */
bool newton_schulz_takes_int8(const orthic_context *context, int64_t side);

/* Orthogonalizes `input`, which may be buffers->x. Returns the one of x and spare that holds the
 * result; the other is then free. */
float *newton_schulz(orthic_context *context, const newton_schulz_recipe *recipe,
                     const float *input, const newton_schulz_buffers *buffers);

/* Symmetric products of at least this side go by blocks on a GPU. Not tuned on one. */
enum { GPU_BLOCKED_SIDE = 2048 };

/* For a batch on a GPU, and an `out` of its shape that is x or lies apart. `blocked_side` is at
 * least 16. */
orthic_status newton_schulz_on_gpu(orthic_context *context, newton_schulz_recipe recipe,
                                   const orthic_tensor *x, const orthic_tensor *out,
                                   int64_t blocked_side, orthic_error *error);
