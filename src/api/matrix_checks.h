/* What the API's products ask of their views. */
#pragma once

#include "base/tensor.h"
#include "matmul/matmul.h"

/* Of float32. */
orthic_status check_matrix(const orthic_tensor *tensor, const char *name, orthic_error *error);

/* Of matrices that passed their own checks: they fit c = a b, and c can be written. */
orthic_status check_product(const orthic_tensor *a, const orthic_tensor *b, const orthic_tensor *c,
                            orthic_error *error);

static inline operand operand_of(const orthic_tensor *matrix) {
    return (operand){matrix->data, matrix->strides[0], matrix->strides[1]};
}

static inline bool has_contiguous_rows(const orthic_tensor *matrix) {
    return matrix->strides[1] == 1 || matrix->shape[1] <= 1;
}
