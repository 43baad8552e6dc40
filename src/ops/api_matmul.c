#include "base/error.h"
#include "base/tensor.h"
#include "ops/matmul.h"
#include "orthic/ops.h"

static orthic_status check_matrix(const orthic_tensor *tensor, const char *name,
                                  orthic_error *error) {
    TRY(tensor_check(tensor, name, error));
    if (tensor->rank != 2 || tensor->dtype != ORTHIC_FLOAT32)
        return FAIL(error, ORTHIC_INVALID, "%s is %s of shape %s; pass a float32 matrix", name,
                    dtype_name(tensor->dtype), shape_to_text(tensor->rank, tensor->shape).text);
    return ORTHIC_OK;
}

static operand operand_of(const orthic_tensor *tensor) {
    return (operand){tensor->data, tensor->strides[0], tensor->strides[1]};
}

static bool has_contiguous_rows(const orthic_tensor *matrix) {
    return matrix->strides[1] == 1 || matrix->shape[1] <= 1;
}

orthic_status orthic_matmul(orthic_context *context, double alpha, const orthic_tensor *a,
                            const orthic_tensor *b, double beta, const orthic_tensor *c,
                            orthic_error *error) {
    TRY(context_check(context, error));
    TRY(check_matrix(a, "a", error));
    TRY(check_matrix(b, "b", error));
    TRY(check_matrix(c, "c", error));
    if (a->shape[1] != b->shape[0] || c->shape[0] != a->shape[0] || c->shape[1] != b->shape[1])
        return FAIL(error, ORTHIC_INVALID,
                    "a is %s, b is %s and c is %s; they must be [m, k], [k, n] and [m, n]",
                    shape_to_text(2, a->shape).text, shape_to_text(2, b->shape).text,
                    shape_to_text(2, c->shape).text);
    TRY(tensor_check_output(c, "c", error));
    TRY(tensor_check_apart(c, "c", a, "a", error));
    TRY(tensor_check_apart(c, "c", b, "b", error));
    if (tensor_count(c) == 0)
        return ORTHIC_OK;

    bool flip = !has_contiguous_rows(c); /* then c' = b' a' */
    orthic_tensor out = flip ? orthic_transposed(*c) : *c;
    if (!has_contiguous_rows(&out))
        return FAIL(error, ORTHIC_INVALID, "c has strides %s; one of them must be 1",
                    shape_to_text(2, c->strides).text);
    matmul(context, (matmul_problem){
                        .m = out.shape[0],
                        .n = out.shape[1],
                        .k = a->shape[1],
                        .a = flip ? transposed(operand_of(b)) : operand_of(a),
                        .b = flip ? transposed(operand_of(a)) : operand_of(b),
                        .c = out.data,
                        .c_stride = out.strides[0],
                        .epilogue = {.alpha = (float)alpha,
                                     .beta = (float)beta,
                                     .addend = beta == 0 ? NULL : out.data,
                                     .addend_stride = out.strides[0]},
                    });
    return ORTHIC_OK;
}
