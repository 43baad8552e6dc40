#include "linalg/arrays.h"

#include <float.h>
#include <math.h>

#include "base/dtypes/rounding.h"
#include "threads/parallel.h"

typedef struct {
    const kernel_table *kernels;
    tensor_slice slice;
    float *out;
    const float *in, *second;
    float factor, second_factor;
    uint64_t key;
} array_job;

static void scale_span(void *argument, int64_t first, int64_t end) {
    const array_job *job = argument;
    job->kernels->scale(job->out + first, job->factor, job->in + first, end - first);
}

void array_scale(orthic_context *context, float *out, float a, const float *x, int64_t count) {
    array_job job = {.kernels = kernels_of(context), .out = out, .in = x, .factor = a};
    parallel_spans(context, count, 1, scale_span, &job);
}

void array_scale_widely(orthic_context *context, float *out, double a, const float *x,
                        int64_t count) {
    if (a > 0 && (a < FLT_MIN || a > FLT_MAX)) { /* then in two halves */
        a = sqrt(a);
        array_scale(context, out, (float)a, x, count);
        x = out;
    }
    array_scale(context, out, (float)a, x, count);
}

static void combine_span(void *argument, int64_t first, int64_t end) {
    const array_job *job = argument;
    job->kernels->combine(job->out + first, job->factor, job->in + first, job->second_factor,
                          job->second + first, end - first);
}

void array_combine(orthic_context *context, float *out, float a, const float *x, float b,
                   const float *y, int64_t count) {
    array_job job = {.kernels = kernels_of(context),
                     .out = out,
                     .in = x,
                     .second = y,
                     .factor = a,
                     .second_factor = b};
    parallel_spans(context, count, 1, combine_span, &job);
}

static float *own_memory(tensor_slice slice) {
    return slice.tensor->data && tensor_is_dense_float(slice.tensor)
               ? (float *)slice.tensor->data + slice.first
               : NULL;
}

static double squares_span(void *argument, int64_t first, int64_t end) {
    enum { PIECE = 4096 }; /* the same pieces for every layout, and so the same bits */
    const array_job *job = argument;
    float copy[PIECE];
    double sum = 0;
    for (int64_t i = first; i < end; i += PIECE) {
        int64_t count = min_i64(PIECE, end - i);
        if (!job->in)
            tensor_load(job->slice.tensor, job->slice.first + i, count, copy);
        sum += job->kernels->sum_squares(job->in ? job->in + i : copy, count);
    }
    return sum;
}

double slice_sum_squares(orthic_context *context, tensor_slice slice) {
    array_job job = {.kernels = kernels_of(context), .slice = slice, .in = own_memory(slice)};
    return parallel_sum(context, slice.count, 1, squares_span, &job);
}

float *slice_place(tensor_slice slice, arena *memory) {
    return tensor_is_dense_float(slice.tensor) ? own_memory(slice)
                                               : arena_floats(memory, slice.count, 1);
}

static void copy_span(void *argument, int64_t first, int64_t end) {
    const array_job *job = argument;
    if (job->out)
        tensor_load(job->slice.tensor, job->slice.first + first, end - first, job->out + first);
    else
        tensor_store(job->slice.tensor, job->slice.first + first, end - first, job->in + first);
}

void slice_load(orthic_context *context, tensor_slice slice, float *values) {
    if (values != own_memory(slice))
        parallel_spans(context, slice.count, 1, copy_span,
                       &(array_job){.slice = slice, .out = values});
}

void slice_store(orthic_context *context, tensor_slice slice, const float *values) {
    if (values != own_memory(slice))
        parallel_spans(context, slice.count, 1, copy_span,
                       &(array_job){.slice = slice, .in = values});
}

static void round_and_store_span(void *argument, int64_t first, int64_t end) {
    const array_job *job = argument;
    round_stochastically(job->slice.tensor->dtype, job->key, job->slice.first + first, end - first,
                         job->out + first);
    tensor_store(job->slice.tensor, job->slice.first + first, end - first, job->out + first);
}

void slice_store_stochastically(orthic_context *context, tensor_slice slice, float *values,
                                uint64_t key) {
    if (slice.tensor->dtype == ORTHIC_FLOAT32)
        slice_store(context, slice, values);
    else
        parallel_spans(context, slice.count, 1, round_and_store_span,
                       &(array_job){.slice = slice, .out = values, .key = key});
}
