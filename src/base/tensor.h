/* Checks on tensor views, and their elements as float32 in row-major order. */
#pragma once

#include "base/memory.h"

const char *dtype_name(orthic_dtype dtype);

static inline bool dtype_is_float8(orthic_dtype dtype) { return dtype >= ORTHIC_FLOAT8_E4M3; }

static inline int64_t dtype_bytes(orthic_dtype dtype) {
    return dtype == ORTHIC_FLOAT32   ? 4
           : dtype == ORTHIC_FLOAT64 ? 8
           : dtype_is_float8(dtype)  ? 1
                                     : 2;
}

/* NULL if the array is NULL. */
static inline void *element_at(const void *array, orthic_dtype dtype, int64_t index) {
    return array ? (char *)array + index * dtype_bytes(dtype) : NULL;
}

/* Whether the view is well formed. Every function below needs a view that passed. */
orthic_status tensor_check(const orthic_tensor *tensor, const char *name, orthic_error *error);

/* The same for a view that need not have its data yet. */
orthic_status tensor_check_shape(const orthic_tensor *tensor, const char *name,
                                 orthic_error *error);

/* Also refuses a view in which two indices share an element, as broadcasting makes them. */
orthic_status tensor_check_output(const orthic_tensor *tensor, const char *name,
                                  orthic_error *error);

/* The checks above refuse float64. This one is for operations that take it. */
orthic_status tensor_check_any_dtype(const orthic_tensor *tensor, const char *name, bool is_output,
                                     orthic_error *error);

/* And this one for those that also take views of a GPU's memory. */
orthic_status tensor_check_any_device(const orthic_tensor *tensor, const char *name, bool is_output,
                                      orthic_error *error);

/* All of those refuse float8, which this one requires. */
orthic_status tensor_check_float8(const orthic_tensor *tensor, const char *name, bool is_output,
                                  orthic_error *error);

orthic_status tensor_check_same_device(const orthic_tensor *tensor, const char *name,
                                       const orthic_tensor *other, const char *other_name,
                                       orthic_error *error);
orthic_status tensor_check_same_dtype(const orthic_tensor *tensor, const char *name,
                                      const orthic_tensor *other, const char *other_name,
                                      orthic_error *error);
orthic_status tensor_check_same_shape(const orthic_tensor *tensor, const char *name,
                                      const orthic_tensor *other, const char *other_name,
                                      orthic_error *error);

/* Refuses views whose memory overlaps. Blocks of columns of one matrix do not. */
orthic_status tensor_check_apart(const orthic_tensor *tensor, const char *name,
                                 const orthic_tensor *other, const char *other_name,
                                 orthic_error *error);

static inline bool tensor_is_absent(const orthic_tensor *tensor) {
    return !tensor->data && tensor->rank == 0;
}

int64_t tensor_count(const orthic_tensor *tensor);
static inline int64_t tensor_bytes(const orthic_tensor *dense) {
    return tensor_count(dense) * dtype_bytes(dense->dtype);
}
/* Bytes from the first element to the end of the last. */
int64_t tensor_extent(const orthic_tensor *tensor);
bool tensor_is_dense(const orthic_tensor *tensor);
bool tensor_is_same_view(const orthic_tensor *a, const orthic_tensor *b);

static inline bool tensor_is_dense_float(const orthic_tensor *tensor) {
    return tensor->dtype == ORTHIC_FLOAT32 && tensor_is_dense(tensor);
}

typedef struct {
    char text[24 * ORTHIC_MAX_RANK];
} shape_text;
shape_text shape_to_text(int rank, const int64_t *shape);

/* Copy elements first .. first + count - 1 out of the view, and into it (rounding to nearest).
 * Not for float64. */
void tensor_load(const orthic_tensor *tensor, int64_t first, int64_t count, float *values);
void tensor_store(const orthic_tensor *tensor, int64_t first, int64_t count, const float *values);
