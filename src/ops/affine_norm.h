/* The norm of a residual stream with its gain and bias, each pass in one trip through memory. */
#pragma once

#include "kernels/kernels.h"

/* All matrices are dense [rows, width]. */
typedef struct {
    int64_t rows, width;
    bool centered; /* LayerNorm; otherwise RMSNorm */
    double epsilon;
    const float *gain, *bias; /* each NULL or [width]; a bias needs a gain */
    /* Saved for the backward pass, which needs nothing else of x. */
    matrix normalized; /* float32 or bfloat16 */
    float *scale;      /* [rows] */
} affine_norm;

/* What both passes need of each worker's scratch, and the backward pass of the context's. */
int64_t affine_norm_worker_bytes(int64_t width);
int64_t affine_norm_shared_bytes(int64_t rows, int64_t width);

/* With a gain it also writes y = normalized * gain + bias, in the dtype of `normalized`. */
void affine_norm_forward(orthic_context *context, const affine_norm *norm, const float *x, void *y);

/* In its place, for a norm with a gain and no bias: sums += normalized * gain. */
void affine_norm_add(orthic_context *context, const affine_norm *norm, const float *x, float *sums);

/* Each result may be NULL. */
typedef struct {
    const float *dy;
    float *dx, *dgain, *dbias;
    bool adds_to_dx, accumulate; /* the latter into dgain and dbias */
} affine_norm_gradients;

void affine_norm_backward(orthic_context *context, const affine_norm *norm,
                          const affine_norm_gradients *gradients);
