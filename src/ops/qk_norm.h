/* The RMSNorms of q and k before the rotary embedding. The forward pass leaves out their gains:
 * rotary.h applies those on the way to another buffer, so the normalized rows stay for the backward
 * pass. */
#pragma once

#include "kernels/kernels.h"

enum { QK_PARTS = 2 };

/* Each row of x starts with q and k. Each of the two has `count` norms, which share one gain. */
typedef struct {
    int64_t rows;
    struct {
        int64_t count, width;
    } parts[QK_PARTS];
    double epsilon;
    matrix x;     /* float32 or bfloat16; normalized in place */
    float *scale; /* [rows, both counts], saved for the backward pass */
} qk_norm;

/* For rows of q and k that are `width` wide together: what both passes need of each worker's
 * scratch, and the backward pass of the context's. */
int64_t qk_norm_worker_bytes(int64_t width);
int64_t qk_norm_shared_bytes(int64_t rows, int64_t width);

void qk_norm_forward(orthic_context *context, const qk_norm *norm);

typedef struct {
    const float *gains; /* for each element of q and k */
    float *dx;          /* like x: the gradient after the gains, which becomes that of the input */
    float *dgain[QK_PARTS]; /* each NULL or [width] */
    bool accumulate;        /* into those */
} qk_norm_gradients;

void qk_norm_backward(orthic_context *context, const qk_norm *norm,
                      const qk_norm_gradients *gradients);
