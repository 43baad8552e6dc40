/* Whole-array steps over all threads, and float32 access to views of any dtype and strides. */
#pragma once

#include "base/tensor.h"
#include "kernels/kernels.h"

/* out = a * x; out may be x. */
void array_scale(orthic_context *context, float *out, float a, const float *x, int64_t count);

/* The same for a factor that may lie outside float32's range. */
void array_scale_widely(orthic_context *context, float *out, double a, const float *x,
                        int64_t count);
/* out = a * x + b * y; out may be either. */
void array_combine(orthic_context *context, float *out, float a, const float *x, float b,
                   const float *y, int64_t count);

/* Elements [first, first + count) of a view, in row-major order. */
typedef struct {
    const orthic_tensor *tensor;
    int64_t first, count;
} tensor_slice;

/* Neither overflows nor underflows; not finite only if an element is not. */
double slice_sum_squares(orthic_context *context, tensor_slice slice);

/* The slice as a float32 array: the view's own memory if it is dense float32, and otherwise room
 * taken from `memory`. Takes the same room whether or not the arena has a base. */
float *slice_place(tensor_slice slice, arena *memory);

/* Fill that array from the view, and the view from it. Nothing happens if they are the same. */
void slice_load(orthic_context *context, tensor_slice slice, float *values);
void slice_store(orthic_context *context, tensor_slice slice, const float *values);
/* As slice_store, but 16-bit dtypes are rounded stochastically, in `values` too. */
void slice_store_stochastically(orthic_context *context, tensor_slice slice, float *values,
                                uint64_t key);
