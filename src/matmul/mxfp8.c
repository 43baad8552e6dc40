#include "matmul/mxfp8.h"

#include "threads/parallel.h"

/* x is [rows, depth], and its blocks lie along the depth. */
typedef struct {
    const kernel_table *kernels;
    matrix x;
    int64_t rows, depth;
    uint16_t *to;
} rounding_job;

static void round_rows(void *argument, int64_t first, int64_t end) {
    const rounding_job *job = argument;
    for (int64_t row = first; row < end; row++)
        job->kernels->round_mx_row(matrix_element(&job->x, row, 0), job->to + row * job->depth,
                                   job->depth);
}

static void round_transposed_blocks(void *argument, int64_t first, int64_t end) {
    const rounding_job *job = argument;
    for (int64_t at = first * MX_BLOCK; at < end * MX_BLOCK; at += MX_BLOCK)
        job->kernels->round_mx_columns(matrix_element(&job->x, 0, at), job->x.col,
                                       min_i64(MX_BLOCK, job->depth - at), job->rows,
                                       job->to + at * job->rows);
}

/* The result is dense, and lies by rows or by columns as x does. */
static matrix rounded(orthic_context *context, matrix x, int64_t rows, int64_t depth, void *room) {
    rounding_job job = {
        .kernels = kernels_of(context), .x = x, .rows = rows, .depth = depth, .to = room};
    if (x.col == 1) {
        parallel_spans(context, rows, depth, round_rows, &job);
        return typed_rows(room, ORTHIC_BFLOAT16, depth);
    }
    parallel_spans(context, ceil_div(depth, MX_BLOCK), MX_BLOCK * rows, round_transposed_blocks,
                   &job);
    return transposed(typed_rows(room, ORTHIC_BFLOAT16, rows));
}

matmul_problem in_mxfp8(orthic_context *context, matmul_problem p, void *a_room, void *b_room) {
    if (p.m == 0 || p.n == 0 || p.k == 0)
        return p;
    p.a = rounded(context, p.a, p.m, p.k, a_room);
    p.b = transposed(rounded(context, transposed(p.b), p.n, p.k, b_room));
    p.arithmetic = FORMAT_BF16;
    return p;
}
