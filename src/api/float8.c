#include "orthic/float8.h"

#include "api/matrix_checks.h"
#include "matmul/float8.h"
#include "matmul/mxfp8.h"

static const float one = 1;

static orthic_status check_codes(const orthic_tensor *q, const char *name, bool is_output,
                                 orthic_error *error) {
    TRY(tensor_check_float8(q, name, is_output, error));
    if (q->rank != 2)
        return FAIL(error, ORTHIC_INVALID, "%s has shape %s; pass a matrix", name,
                    shape_to_text(q->rank, q->shape).text);
    return ORTHIC_OK;
}

static bool has_contiguous_columns(const orthic_tensor *view) {
    return view->strides[0] == 1 || view->shape[0] <= 1;
}

static orthic_status refuse_strides(const orthic_tensor *view, const char *name, const char *need,
                                    orthic_error *error) {
    return FAIL(error, ORTHIC_INVALID, "%s has strides %s; it needs contiguous %s", name,
                shape_to_text(2, view->strides).text, need);
}

static orthic_status read_scales(const orthic_tensor *scales, const char *name,
                                 const orthic_tensor *view, float8_cast *cast,
                                 orthic_error *error) {
    cast->axis = SCALE_ALL, cast->scales = (float *)&one;
    if (!scales)
        return ORTHIC_OK;
    TRY(check_matrix(scales, name, error));
    const int64_t rows = scales->shape[0], cols = scales->shape[1];
    cast->axis = rows != 1 ? SCALE_ROWS : cols != 1 ? SCALE_COLUMNS : SCALE_ALL;
    cast->scales = scales->data;
    if (!tensor_is_dense(scales) || (rows != 1 && (rows != view->shape[0] || cols != 1)) ||
        (cols != 1 && cols != view->shape[1]))
        return FAIL(
            error, ORTHIC_INVALID,
            "%s has shape %s for a matrix of %s; it must be dense, and [1, 1], [rows, 1] or "
            "[1, columns]",
            name, shape_to_text(2, scales->shape).text, shape_to_text(2, view->shape).text);
    return ORTHIC_OK;
}

/* `q` may be x itself, to stand for any codes that would fit it. */
static orthic_status describe_cast(const orthic_tensor *x, const orthic_tensor *scales,
                                   const orthic_tensor *q, float8_cast *cast, orthic_error *error) {
    TRY(tensor_check_same_shape(q, "q", x, "x", error));
    const int outer = !has_contiguous_rows(x) || !has_contiguous_rows(q);
    if (outer && tensor_count(x) > 0 && !has_contiguous_columns(x))
        return refuse_strides(x, "x", q == x ? "rows or columns" : "rows or columns, as q has",
                              error);
    if (outer && tensor_count(x) > 0 && !has_contiguous_columns(q))
        return refuse_strides(q, "q", "rows or columns, as x has", error);
    *cast = (float8_cast){.rows = x->shape[outer],
                          .cols = x->shape[!outer],
                          .x = x->data,
                          .x_stride = x->strides[outer],
                          .dtype = q->dtype,
                          .codes = q->data,
                          .codes_stride = q->strides[outer]};
    TRY(read_scales(scales, "scales", x, cast, error));
    if (outer && cast->axis != SCALE_ALL)
        cast->axis = cast->axis == SCALE_ROWS ? SCALE_COLUMNS : SCALE_ROWS;
    return ORTHIC_OK;
}

orthic_status orthic_float8_scales(orthic_context *context, const orthic_tensor *x,
                                   orthic_dtype dtype, bool powers_of_two,
                                   const orthic_tensor *scales, orthic_error *error) {
    float8_cast cast;
    TRY(context_check(context, error));
    TRY(check_matrix(x, "x", error));
    TRY(check_matrix(scales, "scales", error));
    if (dtype != ORTHIC_FLOAT8_E4M3 && dtype != ORTHIC_FLOAT8_E5M2)
        return FAIL(error, ORTHIC_INVALID, "dtype is %d; use one of the two of float8", (int)dtype);
    TRY(describe_cast(x, scales, x, &cast, error));
    TRY(tensor_check_apart(scales, "scales", x, "x", error));
    cast.dtype = dtype;
    if (tensor_count(x) == 0) /* it may have no data to point into */
        cast.x = (float *)&one, cast.x_stride = 0;
    float8_find_scales(context, &cast, powers_of_two);
    return ORTHIC_OK;
}

static orthic_status convert(orthic_context *context, const orthic_tensor *x,
                             const orthic_tensor *scales, const orthic_tensor *q, bool encodes,
                             orthic_error *error) {
    float8_cast cast;
    TRY(context_check(context, error));
    TRY(check_matrix(x, "x", error));
    TRY(check_codes(q, "q", encodes, error));
    if (!encodes)
        TRY(tensor_check_output(x, "x", error));
    TRY(describe_cast(x, scales, q, &cast, error));
    TRY(tensor_check_apart(q, "q", x, "x", error));
    if (scales)
        TRY(tensor_check_apart(encodes ? q : x, encodes ? "q" : "x", scales, "scales", error));
    if (tensor_count(x) > 0)
        (encodes ? float8_encode : float8_decode)(context, &cast);
    return ORTHIC_OK;
}

orthic_status orthic_float8_encode(orthic_context *context, const orthic_tensor *x,
                                   const orthic_tensor *scales, const orthic_tensor *q,
                                   orthic_error *error) {
    return convert(context, x, scales, q, true, error);
}

orthic_status orthic_float8_decode(orthic_context *context, const orthic_tensor *q,
                                   const orthic_tensor *scales, const orthic_tensor *x,
                                   orthic_error *error) {
    return convert(context, x, scales, q, false, error);
}

static orthic_status read_strides(const orthic_tensor *view, const char *name, matrix *operand,
                                  orthic_error *error) {
    if (tensor_count(view) > 0 && !has_contiguous_rows(view) && !has_contiguous_columns(view))
        return refuse_strides(view, name, "rows or columns", error);
    *operand = (matrix){.data = view->data,
                        .row = has_contiguous_columns(view) ? 1 : view->strides[0],
                        .col = has_contiguous_rows(view) ? 1 : view->strides[1],
                        .dtype = view->dtype};
    return ORTHIC_OK;
}

/* Fills in all of `p` but its operands. */
static orthic_status read_product(const orthic_tensor *a, const orthic_tensor *b,
                                  const orthic_tensor *c, matmul_problem *p, orthic_error *error) {
    TRY(check_matrix(c, "c", error));
    TRY(check_product(a, b, c, error));
    if (tensor_count(c) > 0 && !has_contiguous_rows(c))
        return refuse_strides(c, "c", "rows", error);
    *p = (matmul_problem){.m = c->shape[0],
                          .n = c->shape[1],
                          .k = a->shape[1],
                          .c = by_rows(c->data, c->strides[0]),
                          .epilogue = overwrite()};
    return ORTHIC_OK;
}

/* `along_sum` is the axis of scales that would vary along the sum. */
static orthic_status read_operand(const orthic_tensor *q, const orthic_tensor *scales,
                                  scale_axis along_sum, const orthic_tensor *c, matrix *operand,
                                  orthic_error *error) {
    const char *name = along_sum == SCALE_COLUMNS ? "a" : "b",
               *scales_name = along_sum == SCALE_COLUMNS ? "a_scales" : "b_scales";
    float8_cast cast;
    TRY(read_scales(scales, scales_name, q, &cast, error));
    if (scales)
        TRY(tensor_check_apart(c, "c", scales, scales_name, error));
    if (cast.axis == along_sum)
        return FAIL(error, ORTHIC_INVALID, "%s varies along the sum; give one scale to each %s",
                    scales_name, along_sum == SCALE_COLUMNS ? "row" : "column");
    TRY(read_strides(q, name, operand, error));
    operand->has_many_scales = cast.axis != SCALE_ALL, operand->scales = cast.scales;
    return ORTHIC_OK;
}

orthic_status orthic_float8_matmul(orthic_context *context, const orthic_tensor *a,
                                   const orthic_tensor *a_scales, const orthic_tensor *b,
                                   const orthic_tensor *b_scales, const orthic_tensor *c,
                                   orthic_error *error) {
    TRY(context_check(context, error));
    TRY(check_codes(a, "a", false, error));
    TRY(check_codes(b, "b", false, error));
    matmul_problem p;
    TRY(read_product(a, b, c, &p, error));
    TRY(read_operand(a, a_scales, SCALE_COLUMNS, c, &p.a, error));
    TRY(read_operand(b, b_scales, SCALE_ROWS, c, &p.b, error));
    if (tensor_count(c) > 0)
        matmul(context, p);
    return ORTHIC_OK;
}

orthic_status orthic_mxfp8_matmul(orthic_context *context, const orthic_tensor *a,
                                  const orthic_tensor *b, const orthic_tensor *c,
                                  orthic_error *error) {
    TRY(context_check(context, error));
    TRY(check_matrix(a, "a", error));
    TRY(check_matrix(b, "b", error));
    matmul_problem p;
    TRY(read_product(a, b, c, &p, error));
    TRY(read_strides(a, "a", &p.a, error));
    TRY(read_strides(b, "b", &p.b, error));
    if (tensor_count(c) == 0)
        return ORTHIC_OK;
    const int64_t a_count = tensor_count(a),
                  bytes = size_mul(size_add(a_count, tensor_count(b)), sizeof(uint16_t));
    TRY(scratch_reserve(&context->scratch, bytes, error));
    void *room = context->scratch.data;
    matmul(context, in_mxfp8(context, p, room, element_at(room, ORTHIC_BFLOAT16, a_count)));
    return ORTHIC_OK;
}
