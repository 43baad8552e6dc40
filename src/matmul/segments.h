/* One product for each run of rows, all in one parallel region. */
#pragma once

#include "matmul/staged_matmul.h"
#include "orthic/segment.h"

/* A matrix for each segment, `step` elements apart. */
typedef struct {
    strided_matrix first;
    int64_t step;
} matrix_stack;

/* With `rows` cut into segments of left[rows, k] and right[rows, n], either
 *   right_s = left_s stack[s] + bias[s], or if `writes_stack`, stack[s] = left_s' right_s. */
typedef struct {
    orthic_dtype dtype;
    const int64_t *lengths;
    int64_t count, k, n;
    strided_matrix left, right;
    matrix_stack stack, bias; /* the bias has no data, or a row stride of 0 */
    bool writes_stack;
    bool left_is_ones; /* it points at a single one in host memory */
    orthic_segment_strategy strategy;
    /* Only for float32 results with contiguous rows. */
    word_kind arithmetic;
    bool accumulates;
    finish_kind finish;
    const float *saved; /* as in an epilogue, and laid out like `right` */
} segment_problem;

/* Makes room for calls with up to `count` segments. Any but float32 results with contiguous rows,
 * or a stack with contiguous columns, may need staging. */
orthic_status segments_reserve(orthic_context *context, int64_t count, bool for_staging,
                               orthic_error *error);
bool segments_need_staging(const segment_problem *problem);

void segments_multiply(orthic_context *context, const segment_problem *problem);

/* The problems share a dtype and their `rows`, and the first has the most segments. Their matrices
 * have passed gpu_check_matrix. */
orthic_status segments_multiply_on_gpu(orthic_context *context, int device,
                                       const segment_problem *problems, int count, int64_t rows,
                                       orthic_error *error);
