#include "api/matrix_checks.h"

orthic_status check_matrix(const orthic_tensor *tensor, const char *name, orthic_error *error) {
    TRY(tensor_check(tensor, name, error));
    if (tensor->rank != 2 || tensor->dtype != ORTHIC_FLOAT32)
        return FAIL(error, ORTHIC_INVALID, "%s is %s of shape %s; pass a float32 matrix", name,
                    dtype_name(tensor->dtype), shape_to_text(tensor->rank, tensor->shape).text);
    return ORTHIC_OK;
}

orthic_status check_product(const orthic_tensor *a, const orthic_tensor *b, const orthic_tensor *c,
                            orthic_error *error) {
    if (a->shape[1] != b->shape[0] || c->shape[0] != a->shape[0] || c->shape[1] != b->shape[1])
        return FAIL(error, ORTHIC_INVALID,
                    "a is %s, b is %s and c is %s; they must be [m, k], [k, n] and [m, n]",
                    shape_to_text(2, a->shape).text, shape_to_text(2, b->shape).text,
                    shape_to_text(2, c->shape).text);
    TRY(tensor_check_output(c, "c", error));
    TRY(tensor_check_apart(c, "c", a, "a", error));
    TRY(tensor_check_apart(c, "c", b, "b", error));
    return ORTHIC_OK;
}
