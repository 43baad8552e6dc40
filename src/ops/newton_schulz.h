/* The Newton-Schulz iteration on one dense float32 matrix. */
#pragma once

#include "kernels/kernels.h"
#include "orthic/ops.h"

typedef struct {
    const double (*coefficients)[3]; /* [steps] of (a, b, c) */
    int steps;
    double safety, epsilon; /* the input is divided by safety * norm + epsilon */
    orthic_iteration_form form;
} newton_schulz_recipe;

/* Checks the options, which may be NULL, and looks up their table. */
orthic_status newton_schulz_recipe_of(const orthic_newton_schulz_options *options,
                                      newton_schulz_recipe *recipe, orthic_error *error);

/* About the multiply-adds of a call. */
double newton_schulz_work(const newton_schulz_recipe *recipe, int64_t rows, int64_t cols);

typedef struct {
    int64_t rows, cols;
    float *x, *spare;  /* [rows, cols] */
    float *squares[4]; /* each [side, side], of the shorter side */
} newton_schulz_buffers;

newton_schulz_buffers newton_schulz_lay_out(arena *memory, int64_t rows, int64_t cols);

/* Orthogonalizes `input`, which may be buffers->x. Returns the one of x and spare that holds the
 * result; the other is then free. */
float *newton_schulz(orthic_context *context, const newton_schulz_recipe *recipe,
                     const float *input, const newton_schulz_buffers *buffers);
