#include "support/tensors.h"

#include <math.h>

#include "base/tensor.h"

static int64_t offset_of(const orthic_tensor *tensor, int64_t index) {
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; axis >= 0; index /= tensor->shape[axis--])
        offset += index % tensor->shape[axis] * tensor->strides[axis];
    return offset;
}

orthic_tensor random_like(const orthic_tensor *layout) {
    const int64_t count = tensor_count(layout),
                  extent = count ? offset_of(layout, count - 1) + 1 : 0;
    orthic_tensor tensor = *layout;
    tensor.data = guarded_bytes(extent * dtype_bytes(tensor.dtype));
    const orthic_tensor all = orthic_dense(tensor.data, tensor.dtype, 1, &extent);
    double *values = widened(random_floats(extent), extent);
    for (int64_t i = 0; i < extent; i++)
        values[i] *= 1 + 1e-9; /* so that float32 would not do for float64 */
    set_doubles(&all, values);
    return tensor;
}

orthic_tensor random_vector(orthic_dtype dtype, int64_t count) {
    const orthic_tensor layout = orthic_dense(NULL, dtype, 1, &count);
    return random_like(&layout);
}

orthic_tensor random_matrix(orthic_dtype dtype, int64_t rows, int64_t cols, int64_t padding) {
    orthic_tensor layout = orthic_dense(NULL, dtype, 2, (int64_t[]){rows, cols});
    layout.strides[0] += padding;
    return random_like(&layout);
}

double *doubles_of(const orthic_tensor *tensor) {
    const int64_t count = tensor_count(tensor);
    if (tensor->dtype != ORTHIC_FLOAT64) {
        float *floats = filled_floats(count, 0);
        tensor_load(tensor, 0, count, floats);
        return widened(floats, count);
    }
    double *values = zero_doubles(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = ((const double *)tensor->data)[offset_of(tensor, i)];
    return values;
}

void set_doubles(const orthic_tensor *tensor, const double *values) {
    const int64_t count = tensor_count(tensor);
    float *floats = filled_floats(count, 0);
    for (int64_t i = 0; i < count; i++) {
        if (tensor->dtype == ORTHIC_FLOAT64)
            ((double *)tensor->data)[offset_of(tensor, i)] = values[i];
        else
            floats[i] = (float)values[i];
    }
    if (tensor->dtype != ORTHIC_FLOAT64)
        tensor_store(tensor, 0, count, floats);
}

void check_tensor(const orthic_tensor *tensor, const double *expected, bool exactly,
                  const char *file, int line) {
    static const double tolerances[] = {[ORTHIC_FLOAT32] = 4e-6,
                                        [ORTHIC_BFLOAT16] = 4e-3,
                                        [ORTHIC_FLOAT16] = 5e-4,
                                        [ORTHIC_FLOAT64] = 1e-13};
    const int64_t count = tensor_count(tensor);
    const double *got = doubles_of(tensor);
    double limit = 0;
    for (int64_t i = 0; !exactly && i < count; i++)
        limit = fmax(limit, tolerances[tensor->dtype] * fabs(expected[i]));
    for (int64_t i = 0; i < count; i++)
        if (got[i] != expected[i] && !(exactly && isnan(got[i]) && isnan(expected[i])))
            check_near(got[i], expected[i], limit, file, line);
}
