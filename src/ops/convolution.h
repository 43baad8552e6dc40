/* The short causal convolution (kernels.h) over all threads. */
#pragma once

#include "kernels/kernels.h"

/* Overwrites y, which is like x and apart from it. */
void convolution_forward(orthic_context *context, const short_convolution *problem, void *y);

/* What the backward pass needs of the context's scratch. */
int64_t convolution_shared_bytes(int64_t rows, int64_t width, int64_t taps);

/* In float32. */
typedef struct {
    const float *dy;
    float *dx;       /* overwritten; apart from dy */
    float *dweights; /* NULL if they are frozen */
    bool accumulate; /* into dweights */
} convolution_gradients;

void convolution_backward(orthic_context *context, const short_convolution *problem,
                          const convolution_gradients *gradients);
