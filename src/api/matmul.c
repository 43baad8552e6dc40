#include "api/matrix_checks.h"
#include "orthic/ops.h"

orthic_status orthic_matmul(orthic_context *context, double alpha, const orthic_tensor *a,
                            const orthic_tensor *b, double beta, const orthic_tensor *c,
                            orthic_error *error) {
    TRY(context_check(context, error));
    TRY(check_matrix(a, "a", error));
    TRY(check_matrix(b, "b", error));
    TRY(check_matrix(c, "c", error));
    TRY(check_product(a, b, c, error));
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
                        .c = by_rows(out.data, out.strides[0]),
                        .epilogue = {.alpha = (float)alpha,
                                     .beta = (float)beta,
                                     .addend = beta == 0 ? NULL : out.data,
                                     .addend_stride = out.strides[0]},
                    });
    return ORTHIC_OK;
}
