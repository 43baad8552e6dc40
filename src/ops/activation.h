/* Activations on flat arrays over all threads. An output may be one of the inputs. */
#pragma once

#include "kernels/kernels.h"

void activation_forward(orthic_context *context, activation_kind kind, const float *x, float *y,
                        int64_t count);
void activation_backward(orthic_context *context, activation_kind kind, const float *x,
                         const float *dy, float *dx, int64_t count);
