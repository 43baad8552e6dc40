/* A product for the matmul engine, and the plan that the engine makes for it. */
#pragma once

#include "kernels/kernels.h"

static inline epilogue overwrite(void) { return (epilogue){.alpha = 1}; }

static inline epilogue add_to(const float *addend, int64_t stride) {
    return (epilogue){.alpha = 1, .beta = 1, .addend = addend, .addend_stride = stride};
}

/* The epilogue of the part of C that starts at [i, j]. */
static inline epilogue epilogue_at(epilogue e, const matrix *c, int64_t i, int64_t j) {
    e.addend = element_at(e.addend, c->dtype == ORTHIC_FLOAT64 ? ORTHIC_FLOAT64 : ORTHIC_FLOAT32,
                          i * e.addend_stride + j);
    if (e.term.rank > 0)
        e.term.left += i * e.term.left_stride, e.term.right += j;
    e.saved = element_at(e.saved, c->dtype, i * c->row + j);
    e.z = element_at(e.z, c->dtype, i * e.z_stride + j);
    e.factor = element_at(e.factor, c->dtype, i * e.z_stride + j);
    return e;
}

/* That of a group's rows, from `row` on. Each group has its own right factor of the term. */
static inline epilogue epilogue_of_group(epilogue e, const matrix *c, int64_t group, int64_t row) {
    if (e.term.rank > 0)
        e.term.right += group * e.term.rank * e.term.right_stride;
    return epilogue_at(e, c, row, 0);
}

typedef enum {
    A_IN_PLACE,
    A_GATHERED, /* transposed float32, which the first tile of each row copies as it goes */
    A_PACKED,
} a_access;

/* How a sum is computed. All but the last two fields decide the bits, and so follow from the
 * problem and the instruction set alone. */
typedef struct {
    const kernel_table *kernels;
    const microkernel *kernel;
    a_access a;
    bool by_dots;       /* a few rows times a transposed B, which is read in place */
    bool is_shallow;    /* a few rows times a large B, read in place a few of its rows at a time */
    bool stages_c;      /* C cannot hold the partial sums, so a buffer of the thread's does */
    int64_t depth;      /* KC: of one block of the sum */
    int64_t first, end; /* the range of the sum, from the start of a block on */
    bool is_a_near;     /* it is probably in the core's own cache */
    int64_t width;      /* NC: the most columns of B that a thread holds at that depth */
} blocking;

/* How threads divide C; partition.h has the terms. */
typedef struct {
    int first_lane, row_parts, col_parts;
    bool shares_b; /* within each team */
    int64_t unit_rows, least_units;
    double work_after; /* the multiply-adds of the later problems in the list */
} partition;

/* C[m, n] = epilogue(A[m, k] B[k, n]), and C lies apart from A and B. Either all three are float64
 * or none is, and either both operands are float8 or neither is. Any finish but FINISH_NONE needs a
 * C with contiguous rows. */
typedef struct {
    int64_t m, n, k;
    matrix a, b, c;
    epilogue epilogue;
    matrix bias; /* no data, or [1, n] */
    /* Each NULL or [n]: a B with contiguous rows then stands for B * gain + bias. */
    const float *b_gain, *b_bias;
    /* What to round the operands to. It stays float32 on a processor without bfloat16 products, and
     * for operands that the format's packing does not take. */
    operand_format arithmetic;
    int64_t most_depth; /* 0, or a limit on a block's depth, below the microkernel's own */
    /* With sum_parts above 1, only part number sum_part of the sum's blocks. There must be as many
     * blocks as parts, and more than ROWS_WORTH_PACKING rows. */
    int sum_part, sum_parts;
    bool symmetric;     /* the result is, and of float32; one triangle is computed and mirrored */
    float add_diagonal; /* added last, to a symmetric result */
    float_range next;   /* for matmul_alone: what the thread needs next, to be fetched meanwhile */
    blocking blocks;    /* the engine fills in these two */
    partition parts;
} matmul_problem;

/* The part of C that a thread computes at once. It lies in one strip of at most `width` columns. */
typedef struct {
    const matmul_problem *problem;
    int64_t row, rows, col, cols;
    int64_t strip_cols; /* more than `cols` only on the diagonal of a symmetric result */
} work_tile;

typedef struct {
    orthic_context *context; /* a single worker if the work is little */
    const matmul_problem *problems;
    int64_t count;
} work_list;
