#include "base/tensor.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"

orthic_tensor orthic_dense(void *data, orthic_dtype dtype, int32_t rank, const int64_t *shape) {
    orthic_tensor tensor = {.data = data, .dtype = dtype, .rank = shape || rank == 0 ? rank : -1};
    if (!shape || rank > ORTHIC_MAX_RANK)
        return tensor;
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = stride;
        stride = size_mul(stride, max_i64(1, shape[axis]));
    }
    return tensor;
}

orthic_tensor orthic_matrix(float *data, int64_t rows, int64_t cols) {
    return orthic_dense(data, ORTHIC_FLOAT32, 2, (int64_t[]){rows, cols});
}

orthic_tensor orthic_transposed(orthic_tensor tensor) {
    orthic_tensor result = tensor;
    if (tensor.rank < 2 || tensor.rank > ORTHIC_MAX_RANK)
        return result;
    for (int i = 1; i <= 2; i++) {
        result.shape[tensor.rank - i] = tensor.shape[tensor.rank - 3 + i];
        result.strides[tensor.rank - i] = tensor.strides[tensor.rank - 3 + i];
    }
    return result;
}

const char *dtype_name(orthic_dtype dtype) {
    static const char *const names[] = {"float32", "bfloat16",    "float16",
                                        "float64", "float8_e4m3", "float8_e5m2"};
    return names[dtype];
}

shape_text shape_to_text(int rank, const int64_t *shape) {
    shape_text result = {.text = "["};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    snprintf(result.text + used, sizeof result.text - used, "]");
    return result;
}

int64_t tensor_count(const orthic_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count = size_mul(count, tensor->shape[axis]);
    return count;
}

/* Bytes from the first element to the end of the last, over the axes with strides below `limit`. */
static int64_t extent_below(const orthic_tensor *tensor, int64_t limit) {
    int64_t last = 0, bytes = dtype_bytes(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (limit == INT64_MAX || size_mul(tensor->strides[axis], bytes) < limit)
            last = size_add(last,
                            size_mul(max_i64(0, tensor->shape[axis] - 1), tensor->strides[axis]));
    return size_mul(size_add(last, 1), bytes);
}

int64_t tensor_extent(const orthic_tensor *tensor) { return extent_below(tensor, INT64_MAX); }

bool tensor_is_dense(const orthic_tensor *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride)
            return false;
        stride = size_mul(stride, tensor->shape[axis]);
    }
    return true;
}

static short_text device_text(const orthic_tensor *tensor) {
    short_text result = {.text = "the CPU"};
    if (tensor->device == ORTHIC_CUDA)
        snprintf(result.text, sizeof result.text, "cuda:%d", tensor->device_index);
    else if (tensor->device != ORTHIC_CPU)
        snprintf(result.text, sizeof result.text, "unknown device %d", (int)tensor->device);
    return result;
}

static orthic_status check_shape(const orthic_tensor *tensor, const char *name, bool is_float8,
                                 orthic_error *error) {
    if (!tensor)
        return FAIL(error, ORTHIC_INVALID, "%s is NULL; pass a tensor view", name);
    if (tensor->rank < 0 || tensor->rank > ORTHIC_MAX_RANK)
        return FAIL(error, ORTHIC_INVALID, "%s has %d axes; 0 to %d are supported", name,
                    tensor->rank, ORTHIC_MAX_RANK);
    if ((unsigned)tensor->dtype > ORTHIC_FLOAT8_E5M2)
        return FAIL(error, ORTHIC_INVALID, "%s has the unknown dtype %d; use an orthic_dtype", name,
                    (int)tensor->dtype);
    if (dtype_is_float8(tensor->dtype) != is_float8)
        return FAIL(error, ORTHIC_INVALID, "%s is %s; it must have %s", name,
                    dtype_name(tensor->dtype), is_float8 ? "a float8 dtype" : "16 bits or more");
    if (tensor->device != ORTHIC_CPU)
        return FAIL(error, ORTHIC_INVALID, "%s is on %s; here it must be on the CPU", name,
                    device_text(tensor).text);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0 || tensor->strides[axis] < 0)
            return FAIL(error, ORTHIC_INVALID,
                        "%s has shape %s and strides %s; neither may be negative", name,
                        shape_to_text(tensor->rank, tensor->shape).text,
                        shape_to_text(tensor->rank, tensor->strides).text);
    if (tensor_count(tensor) > INT64_MAX / 1024 ||
        extent_below(tensor, INT64_MAX) > INT64_MAX / 1024)
        return FAIL(error, ORTHIC_INVALID, "%s, of shape %s, is larger than any memory", name,
                    shape_to_text(tensor->rank, tensor->shape).text);
    return ORTHIC_OK;
}

orthic_status tensor_check_shape(const orthic_tensor *tensor, const char *name,
                                 orthic_error *error) {
    TRY(check_shape(tensor, name, false, error));
    if (tensor->dtype == ORTHIC_FLOAT64)
        return FAIL(
            error, ORTHIC_INVALID,
            "%s is float64, but this operation computes in float32; use that, bfloat16 or float16",
            name);
    return ORTHIC_OK;
}

static orthic_status check_data(const orthic_tensor *tensor, const char *name,
                                orthic_error *error) {
    if (!tensor->data && tensor_count(tensor) > 0)
        return FAIL(error, ORTHIC_INVALID, "%s has no data; point it at memory", name);
    if ((uintptr_t)tensor->data & (uintptr_t)(dtype_bytes(tensor->dtype) - 1))
        return FAIL(error, ORTHIC_INVALID, "%s is not aligned for %s", name,
                    dtype_name(tensor->dtype));
    return ORTHIC_OK;
}

static orthic_status check_distinct(const orthic_tensor *tensor, const char *name,
                                    orthic_error *error) {
    /* Each axis must step over everything that the finer axes span. */
    for (int axis = 0; axis < tensor->rank && tensor_count(tensor) > 0; axis++) {
        int64_t finer = 0;
        for (int other = 0; other < tensor->rank; other++)
            if (other != axis && tensor->strides[other] <= tensor->strides[axis])
                finer += (tensor->shape[other] - 1) * tensor->strides[other];
        if (tensor->shape[axis] > 1 && tensor->strides[axis] <= finer)
            return FAIL(
                error, ORTHIC_INVALID,
                "%s is written to, but with shape %s its strides %s overlap; pass a dense copy",
                name, shape_to_text(tensor->rank, tensor->shape).text,
                shape_to_text(tensor->rank, tensor->strides).text);
    }
    return ORTHIC_OK;
}

orthic_status tensor_check(const orthic_tensor *tensor, const char *name, orthic_error *error) {
    TRY(tensor_check_shape(tensor, name, error));
    return check_data(tensor, name, error);
}

orthic_status tensor_check_output(const orthic_tensor *tensor, const char *name,
                                  orthic_error *error) {
    TRY(tensor_check(tensor, name, error));
    return check_distinct(tensor, name, error);
}

static orthic_status check_view(const orthic_tensor *tensor, const char *name, bool is_float8,
                                bool is_output, orthic_error *error) {
    TRY(check_shape(tensor, name, is_float8, error));
    TRY(check_data(tensor, name, error));
    return is_output ? check_distinct(tensor, name, error) : ORTHIC_OK;
}

orthic_status tensor_check_any_dtype(const orthic_tensor *tensor, const char *name, bool is_output,
                                     orthic_error *error) {
    return check_view(tensor, name, false, is_output, error);
}

orthic_status tensor_check_any_device(const orthic_tensor *tensor, const char *name, bool is_output,
                                      orthic_error *error) {
    if (!tensor)
        return check_shape(tensor, name, false, error);
    orthic_tensor view = *tensor;
    if (view.device == ORTHIC_CUDA)
        view.device = ORTHIC_CPU;
    return tensor_check_any_dtype(&view, name, is_output, error);
}

orthic_status tensor_check_same_device(const orthic_tensor *tensor, const char *name,
                                       const orthic_tensor *other, const char *other_name,
                                       orthic_error *error) {
    if (tensor->device != other->device ||
        (tensor->device == ORTHIC_CUDA && tensor->device_index != other->device_index))
        return FAIL(error, ORTHIC_INVALID, "%s is on %s, but %s is on %s", name,
                    device_text(tensor).text, other_name, device_text(other).text);
    return ORTHIC_OK;
}

orthic_status tensor_check_float8(const orthic_tensor *tensor, const char *name, bool is_output,
                                  orthic_error *error) {
    return check_view(tensor, name, true, is_output, error);
}

orthic_status tensor_check_same_dtype(const orthic_tensor *tensor, const char *name,
                                      const orthic_tensor *other, const char *other_name,
                                      orthic_error *error) {
    if (tensor->dtype != other->dtype)
        return FAIL(error, ORTHIC_INVALID, "%s is %s, but %s is %s", name,
                    dtype_name(tensor->dtype), other_name, dtype_name(other->dtype));
    return ORTHIC_OK;
}

bool tensor_is_same_view(const orthic_tensor *a, const orthic_tensor *b) {
    bool same = a->data == b->data && a->dtype == b->dtype && a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->shape[axis] == b->shape[axis] &&
               (a->shape[axis] == 1 || a->strides[axis] == b->strides[axis]);
    return same;
}

orthic_status tensor_check_same_shape(const orthic_tensor *tensor, const char *name,
                                      const orthic_tensor *other, const char *other_name,
                                      orthic_error *error) {
    bool same = tensor->rank == other->rank;
    for (int axis = 0; same && axis < tensor->rank; axis++)
        same = tensor->shape[axis] == other->shape[axis];
    if (!same)
        return FAIL(error, ORTHIC_INVALID, "%s has shape %s, but %s has %s", name,
                    shape_to_text(tensor->rank, tensor->shape).text, other_name,
                    shape_to_text(other->rank, other->shape).text);
    return ORTHIC_OK;
}

/* Whether every axis is finer than `period` bytes or steps by whole periods. */
static bool repeats_every(const orthic_tensor *tensor, int64_t period) {
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t stride = size_mul(tensor->strides[axis], dtype_bytes(tensor->dtype));
        if (tensor->shape[axis] > 1 && stride >= period && stride % period)
            return false;
    }
    return true;
}

orthic_status tensor_check_apart(const orthic_tensor *tensor, const char *name,
                                 const orthic_tensor *other, const char *other_name,
                                 orthic_error *error) {
    if (tensor_count(tensor) == 0 || tensor_count(other) == 0)
        return ORTHIC_OK;
    bool in_order = (uintptr_t)tensor->data <= (uintptr_t)other->data;
    const orthic_tensor *low = in_order ? tensor : other, *high = in_order ? other : tensor;
    int64_t gap = (int64_t)((uintptr_t)high->data - (uintptr_t)low->data);
    if (gap >= tensor_extent(low))
        return ORTHIC_OK;
    for (int axis = 0; axis < low->rank; axis++) {
        int64_t period = size_mul(low->strides[axis], dtype_bytes(low->dtype));
        if (period > 0 && repeats_every(low, period) && repeats_every(high, period) &&
            gap % period >= extent_below(low, period) &&
            gap % period + extent_below(high, period) <= period)
            return ORTHIC_OK;
    }
    return FAIL(error, ORTHIC_INVALID, "%s and %s overlap in memory; give each its own", name,
                other_name);
}
