/* The matmul engine: blocking, packing and threads around the register tile. */
#pragma once

#include "kernels/kernels.h"

/* Element [i, j] is data[i * row + j * col]. */
typedef struct {
    const float *data;
    int64_t row, col;
} operand;

static inline operand by_rows(const float *data, int64_t stride) {
    return (operand){data, stride, 1};
}
static inline operand transposed(operand x) { return (operand){x.data, x.col, x.row}; }

static inline epilogue overwrite(void) { return (epilogue){.alpha = 1}; }

static inline epilogue add_to(const float *matrix, int64_t stride) {
    return (epilogue){.alpha = 1, .beta = 1, .addend = matrix, .addend_stride = stride};
}

/* In place of an operand's data, with its strides. A line, which is a row of A or a column of B,
 * stands for its codes over scales[line * step]. */
typedef struct {
    const uint8_t *codes;
    orthic_dtype dtype;
    const float *scales;
    int64_t step;
} float8_operand;

/* The engine's own notes on a problem; matmul_plan.h has the terms. */
typedef struct {
    bool takes_words; /* both operands are packed as words of `kind` */
    word_kind kind;
    bool pack_a;
    bool is_shallow;      /* a large B is read in place, in blocks of a few of its rows */
    int64_t depth, width; /* of one packed block of B; a strip is `width` columns of C */
    int64_t unit_rows, strip_units, strips, units, first_unit, least_units;
    double unit_work, work_after;
} matmul_plan;

/* C[m, n] = epilogue(A[m, k] B[k, n]). C has contiguous rows and lies apart from A and B. */
typedef struct {
    int64_t m, n, k;
    operand a, b;
    float *c;
    int64_t c_stride;
    epilogue epilogue;
    bool symmetric;     /* the result is; one triangle is computed and mirrored */
    float add_diagonal; /* added last, to a symmetric result */
    int64_t whole_m; /* 0, or the rows of the product that this is a part of, and has the bits of */
    float_range next; /* for matmul_alone: what the thread needs next, to be fetched meanwhile */
    /* With either of these, each operand has a stride of 1. */
    word_kind arithmetic;  /* bfloat16 is float32 on a processor without it */
    float8_operand a8, b8; /* both or neither */
    matmul_plan plan;
} matmul_problem;

/* Runs independent problems in one parallel region. Put those with long sums and small results
 * first: the later ones then even out the threads. The bits do not depend on the threads. */
void matmul_all(orthic_context *context, matmul_problem *problems, int64_t count);

static inline void matmul(orthic_context *context, matmul_problem problem) {
    matmul_all(context, &problem, 1);
}

/* The same bits inside a task, without the cost of a plan. Not for a symmetric result. */
void matmul_alone(orthic_context *worker, matmul_problem *problem);

/* The rate of multiply-adds that all threads reach on registers alone, in FLOP/s. Takes 20 ms. */
double measure_fma_peak(orthic_context *context);
