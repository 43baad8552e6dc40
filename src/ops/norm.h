/* RMSNorm and LayerNorm over all threads. kernels.h describes the jobs. */
#pragma once

#include "kernels/kernels.h"

void norm_forward(orthic_context *context, norm_rows job);

/* Adds to dweight and dbias, each [width] or NULL. */
void norm_backward(orthic_context *context, norm_gradient_rows job, float *dweight, float *dbias);
