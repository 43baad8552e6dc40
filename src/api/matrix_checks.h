/* What the API's products ask of their views. */
#pragma once

#include "base/tensor.h"
#include "matmul/matmul.h"

/* Requires a float32 matrix. */
orthic_status check_matrix(const orthic_tensor *tensor, const char *name, orthic_error *error);

/* Requires that the shapes fit c = a b, and that c can be written. Check each matrix first. */
orthic_status check_product(const orthic_tensor *a, const orthic_tensor *b, const orthic_tensor *c,
                            orthic_error *error);

static inline matrix operand_of(const orthic_tensor *view) {
    return (matrix){
        .data = view->data, .row = view->strides[0], .col = view->strides[1], .dtype = view->dtype};
}

static inline bool has_contiguous_rows(const orthic_tensor *view) {
    return view->strides[1] == 1 || view->shape[1] <= 1;
}
