#include "matmul/upcoming.h"

#include "matmul/packed.h"

enum {
    /* Of float32 A: so many are fetched while as many are multiplied. */
    FETCHED_ROWS = 4 * TILE_ROWS,
    LEAST_FETCHING_ROWS = 4 * FETCHED_ROWS, /* with fewer, a tile would only wait earlier */
    B_FETCHING_CALLS = 20, /* the last ones of a block fetch the next, which then stays in cache */
};

/* x[i : i + rows, j : j + cols], if that is made of contiguous runs. */
static upcoming_block runs_of(const matrix *x, int64_t i, int64_t rows, int64_t j, int64_t cols) {
    const int64_t bytes = dtype_bytes(x->dtype);
    const bool is_row_major = x->col == 1;
    if (!has_unit_stride(x))
        return (upcoming_block){0};
    const int64_t runs = is_row_major ? rows : cols, length = is_row_major ? cols : rows,
                  stride = is_row_major ? x->row : x->col;
    if (x->bits)
        return (upcoming_block){
            .start = quantized_group_at(x->data, x->bits, submatrix(*x, i, j).origin),
            .rows = runs,
            .bytes = ceil_div(length, QUANTIZED_GROUP) * quantized_group_bytes(x->bits),
            .stride = stride / QUANTIZED_GROUP * quantized_group_bytes(x->bits)};
    return (upcoming_block){.start = matrix_element(x, i, j),
                            .rows = runs,
                            .bytes = length * bytes,
                            .stride = stride * bytes};
}

int64_t rows_at_once(const work_tile *tile) {
    const matmul_problem *p = tile->problem;
    if (p->blocks.a == A_PACKED)
        return p->blocks.kernel->mc;
    const bool fetches = p->blocks.a == A_GATHERED || (tile->rows >= LEAST_FETCHING_ROWS &&
                                                       !p->blocks.is_a_near && p->next.count == 0);
    return fetches ? FETCHED_ROWS : tile->rows;
}

upcoming_block upcoming_a(const work_tile *tile, int64_t row, int64_t most_rows, int64_t start) {
    const matmul_problem *p = tile->problem;
    const int64_t end = tile->row + tile->rows;
    row += most_rows;
    if (row >= end)
        row = tile->row, start += p->blocks.depth;
    const int64_t depth = min_i64(p->blocks.depth, p->blocks.end - start);
    if (depth <= 0 || p->blocks.is_shallow)
        return (upcoming_block){0};
    return runs_of(&p->a, row, min_i64(most_rows, end - row), start, depth);
}

/* Of a B that was packed ahead, in runs of a size that suits a share. */
static upcoming_block packed_runs(const matmul_problem *p, int64_t start, int64_t col,
                                  int64_t cols) {
    enum { RUN_BYTES = 1024 };
    const microkernel *kernel = p->blocks.kernel;
    const packed_block block = packed_block_at(p, start, col);
    const int64_t bytes =
        ceil_div(cols, kernel->nr) * block.panel_stride * dtype_bytes(sum_dtype(kernel));
    return (upcoming_block){
        .start = block.panels, .rows = bytes / RUN_BYTES, .bytes = RUN_BYTES, .stride = RUN_BYTES};
}

upcoming_block upcoming_b(const work_tile *tile, int64_t start) {
    const matmul_problem *p = tile->problem;
    const bool is_own = p->b.layout.kernel || (!p->parts.shares_b && !reads_b_in_place(tile));
    if (!p->blocks.is_shallow && !(is_own && tile->rows >= LEAST_FETCHING_ROWS))
        return (upcoming_block){0};
    int64_t col = tile->col;
    start += p->blocks.depth;
    if (start >= p->blocks.end)
        start = p->blocks.first, col += tile->cols;
    if (col >= p->n || p->k == 0 || (col > tile->col && p->blocks.is_shallow))
        return (upcoming_block){0};
    if (p->b.layout.kernel)
        return packed_runs(p, start, col, min_i64(tile->cols, p->n - col));
    return runs_of(&p->b, start, min_i64(p->blocks.depth, p->blocks.end - start), col,
                   min_i64(tile->cols, p->n - col));
}

upcoming_block upcoming_share(upcoming_block *block, int64_t calls_left) {
    upcoming_block share = *block;
    if (calls_left > B_FETCHING_CALLS || block->rows == 0)
        return (upcoming_block){0};
    share.rows = ceil_div(block->rows, calls_left);
    block->rows -= share.rows;
    if (block->rows > 0)
        block->start += share.rows * block->stride;
    return share;
}
