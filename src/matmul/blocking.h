/* Chooses a product's microkernel and the size of its blocks. */
#pragma once

#include "matmul/problem.h"

enum {
    MAX_B_BYTES = 1 << 20, /* of a packed block */
    MAX_STRIP_COLS = 4096,
    STAGED_C_BYTES = 1 << 19,
    ROWS_WORTH_PACKING = 3 * TILE_ROWS,
    /* In a run of products, each of which fetches the next one's B, B is in cache. Up to this many
     * rows it is then read in place, if a tile takes several cache lines of each of its rows. */
    ROWS_WORTH_PACKING_FETCHED = 10 * TILE_ROWS,
    WIDE_TILE_COLS = 64,
    /* A B this narrow is nearly dense as it lies, and so few rows cannot repay a copy. */
    SMALL_SIDE = 128,
    MANY_ROWS = 3 << 10, /* stands for any large number, in a plan */
};

/* The time of such a product in int8, as a multiple of that in float32. It comes from a model of
 * the costs and never from a timing, so that runs repeat. */
double int8_time(const orthic_context *context, int64_t m, int64_t n, int64_t k);

/* The m by which `auto` chooses. A quantized B is a frozen weight, which is packed ahead or must be
 * expanded for float32 too. So the choice for many rows also holds for a few. */
static inline int64_t rows_for_auto(int64_t m, bool is_b_quantized) {
    return is_b_quantized ? MANY_ROWS : m;
}

static inline operand_format auto_format(const orthic_context *context, int64_t m, int64_t n,
                                         int64_t k) {
    return int8_time(context, m, n, k) < 1 ? FORMAT_INT8 : FORMAT_FLOAT32;
}

const microkernel *kernel_for(const orthic_context *context, const matmul_problem *problem);
blocking blocking_of(const orthic_context *context, const matmul_problem *problem);

static inline bool has_contiguous_c(const matmul_problem *p) { return p->c.col == 1 || p->n == 1; }

/* Whether the microkernel needs a scale for each row of A and column of B. */
static inline bool has_scales(const microkernel *kernel, const matrix *operand) {
    return is_integer_format(kernel->format) || dtype_is_float8(operand->dtype);
}

/* As in a step of generation: each weight is read once from memory, for one block of A's rows. */
static inline bool streams_b(const matmul_problem *p) {
    return p->b.layout.is_required && p->m <= p->blocks.kernel->mc;
}

static inline bool reads_b_in_place(const work_tile *tile) {
    const matmul_problem *p = tile->problem;
    const microkernel *kernel = p->blocks.kernel;
    const int64_t most_rows = p->next.count > 0 && kernel->nr >= WIDE_TILE_COLS
                                  ? ROWS_WORTH_PACKING_FETCHED
                                  : ROWS_WORTH_PACKING;
    return kernel->kc_transposed > 0 && p->b.dtype == ORTHIC_FLOAT32 && p->b.col == 1 &&
           !p->b_gain && (p->m <= most_rows || max_i64(p->b.row, tile->rows) <= SMALL_SIDE);
}
