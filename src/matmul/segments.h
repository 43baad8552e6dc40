/* Grouped products: one for each run of rows, all in one parallel region. */
#pragma once

#include "matmul/problem.h"
#include "orthic/segment.h"

/* With `rows` cut into segments of left[rows, k] and right[rows, n], either
 *   right_s = left_s stack[s] + bias[s], or if `writes_stack`, stack[s] = left_s' right_s. */
typedef struct {
    const int64_t *lengths;
    int64_t count, k, n;
    matrix left, right;
    matrix stack, bias; /* batches; the bias has no data, or a row stride of 0 */
    bool writes_stack;
    bool left_is_ones; /* it points at a single one in host memory */
    orthic_segment_strategy strategy;
    /* The rest is for a CPU. The epilogue's matrices have a row for each of `right`; or if
     * `writes_stack`, it is only an addend that is the stack itself. */
    operand_format arithmetic;
    epilogue epilogue;
    const float *right_gain, *right_bias; /* as b_gain and b_bias, for a stack written by rows */
    matrix packed_stack;                  /* no data, or the stack packed ahead */
} segment_problem;

/* Makes room for calls with up to `count` segments. */
orthic_status segments_reserve(orthic_context *context, int64_t count, orthic_error *error);

void segments_multiply(orthic_context *context, const segment_problem *problem);

/* The problems share a dtype and their `rows`, and the first has the most segments. Their matrices
 * have passed gpu_check_matrix. */
orthic_status segments_multiply_on_gpu(orthic_context *context, int device,
                                       const segment_problem *problems, int count, int64_t rows,
                                       orthic_error *error);
