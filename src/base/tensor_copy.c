#include "base/dtypes/half.h"
#include "base/tensor.h"

/* The longest range of evenly spaced elements from element `index` on. */
typedef struct {
    char *start;
    int64_t stride, count;
} element_run;

static element_run run_at(const orthic_tensor *tensor, int64_t index, int64_t limit) {
    int64_t offset = 0, stride = 1, length = 1;
    bool joined = true;
    for (int64_t axis = tensor->rank - 1, rest = index; axis >= 0; axis--) {
        int64_t size = tensor->shape[axis];
        offset += rest % size * tensor->strides[axis];
        rest /= size;
        if (length == 1)
            stride = tensor->strides[axis];
        joined = joined && (size == 1 || tensor->strides[axis] == stride * length);
        if (joined)
            length *= size;
    }
    return (element_run){.start = (char *)tensor->data + offset * dtype_bytes(tensor->dtype),
                         .stride = stride,
                         .count = min_i64(limit, length - index % length)};
}

/* Inlined twice, so that the compiler vectorises the case of stride 1. */
static inline __attribute__((always_inline)) void load_run(orthic_dtype dtype, element_run run,
                                                           int64_t stride, float *restrict values) {
    const float *floats = (const void *)run.start;
    const uint16_t *halves = (const void *)run.start;
    if (dtype == ORTHIC_FLOAT32)
        for (int64_t i = 0; i < run.count; i++)
            values[i] = floats[i * stride];
    else if (dtype == ORTHIC_BFLOAT16)
        for (int64_t i = 0; i < run.count; i++)
            values[i] = bfloat16_to_float(halves[i * stride]);
    else
        for (int64_t i = 0; i < run.count; i++)
            values[i] = float16_to_float(halves[i * stride]);
}

static inline __attribute__((always_inline)) void
store_run(orthic_dtype dtype, element_run run, int64_t stride, const float *restrict values) {
    float *floats = (void *)run.start;
    uint16_t *halves = (void *)run.start;
    if (dtype == ORTHIC_FLOAT32)
        for (int64_t i = 0; i < run.count; i++)
            floats[i * stride] = values[i];
    else if (dtype == ORTHIC_BFLOAT16)
        for (int64_t i = 0; i < run.count; i++)
            halves[i * stride] = float_to_bfloat16(values[i]);
    else
        for (int64_t i = 0; i < run.count; i++)
            halves[i * stride] = float_to_float16(values[i]);
}

void tensor_load(const orthic_tensor *tensor, int64_t first, int64_t count, float *values) {
    for (int64_t done = 0; done < count;) {
        element_run run = run_at(tensor, first + done, count - done);
        if (run.stride == 1)
            load_run(tensor->dtype, run, 1, values + done);
        else
            load_run(tensor->dtype, run, run.stride, values + done);
        done += run.count;
    }
}

void tensor_store(const orthic_tensor *tensor, int64_t first, int64_t count, const float *values) {
    for (int64_t done = 0; done < count;) {
        element_run run = run_at(tensor, first + done, count - done);
        if (run.stride == 1)
            store_run(tensor->dtype, run, 1, values + done);
        else
            store_run(tensor->dtype, run, run.stride, values + done);
        done += run.count;
    }
}
