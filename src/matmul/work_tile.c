#include "matmul/work_tile.h"

#include "base/dtypes/elements.h"
#include "matmul/upcoming.h"

static packed_block own_block(tile_runner *runner, block_key key, int64_t depth) {
    const microkernel *kernel = key.problem->blocks.kernel;
    pack_buffers *buffers = buffers_of(runner->worker);
    const packed_block block = {.panels = buffers->own_b,
                                .panel_stride = packed_steps(kernel, depth) * kernel->nr,
                                .scales = buffers->own_b_scales};
    const block_key *held = &runner->own;
    if (held->problem != key.problem || held->col != key.col || held->start != key.start ||
        held->cols < key.cols) {
        pack_b_block(key.problem, key.start, depth, key.col, key.cols, block);
        runner->own = key, runner->kept.problem = NULL;
    }
    return block;
}

/* Points `product` at the tile's block of B from depth `start` on. */
static void provide_b(tile_runner *runner, const work_tile *tile, int64_t start, int64_t depth,
                      block_product *product) {
    const matmul_problem *p = tile->problem;
    const microkernel *kernel = p->blocks.kernel;
    if (reads_b_in_place(tile)) {
        product->b = matrix_element(&p->b, start, tile->col);
        product->b_panel = kernel->nr, product->b_depth = p->b.row;
        return;
    }
    const block_key key = {.problem = p,
                           .col = tile->col,
                           .cols = p->parts.shares_b ? tile->strip_cols : tile->cols,
                           .start = start};
    const packed_block block = p->b.layout.kernel ? packed_block_at(p, start, tile->col)
                               : p->parts.shares_b
                                   ? shared_block_acquire(&runner->shared, key, depth)
                                   : own_block(runner, key, depth);
    product->b = block.panels, product->b_panel = block.panel_stride, product->b_depth = kernel->nr;
    product->b_scales = has_scales(kernel, &p->b) ? block.scales : NULL;
}

/* Points `product` at its m rows of A from [row, start] on. */
static void provide_a(tile_runner *runner, const work_tile *tile, bool keeps_a, int64_t row,
                      int64_t start, int64_t depth, block_product *product) {
    const matmul_problem *p = tile->problem;
    pack_buffers *buffers = buffers_of(runner->worker);
    if (p->blocks.a != A_PACKED) {
        product->a = matrix_element(&p->a, row, start);
        product->a_row = p->a.row, product->a_depth = p->a.col;
        product->a_buffer = p->blocks.a == A_GATHERED ? buffers->a : NULL;
        return;
    }
    const packed_a to = keeps_a ? kept_a_place(&runner->kept, buffers, tile, row, product->m, start)
                                : (packed_a){.rows = buffers->a, .scales = buffers->a_scales};
    if (dtype_is_float8(p->a.dtype))
        float8_factors(&p->a, row, product->m, to.scales);
    if (!to.is_filled)
        p->blocks.kernel->pack_a(&(packing){.from = submatrix(p->a, row, start),
                                            .rows = product->m,
                                            .depth = depth,
                                            .to = to.rows,
                                            .scales = to.scales});
    product->a = to.rows, product->a_row = PACKED_A_STRIDE, product->a_depth = 1;
    product->a_scales = product->b_scales ? to.scales : NULL;
}

/* The tile's part of the bias, in the dtype of the sums. */
static const void *bias_of(pack_buffers *buffers, const work_tile *tile) {
    const matrix *bias = &tile->problem->bias;
    const orthic_dtype dtype = sum_dtype(tile->problem->blocks.kernel);
    if (!bias->data || (bias->dtype == dtype && bias->col == 1))
        return matrix_element(bias, 0, tile->col);
    for (int64_t j = 0; j < tile->cols; j++)
        element_set(dtype, buffers->bias, j,
                    element_get(bias->dtype, bias->data, (tile->col + j) * bias->col));
    return buffers->bias;
}

/* Where a tile's sums go. Both matrices start at its corner. */
typedef struct {
    matrix partial, result; /* the same, unless C is staged */
    const void *bias;
} tile_targets;

/* Points `product` at the tile's rows from `row` on. The first block of a sum takes the addend,
 * the bias and the term, later ones add to the partial sums, and the last one finishes. */
static void provide_c(const work_tile *tile, const tile_targets *to, int64_t row, bool is_first,
                      bool is_last, block_product *product) {
    const matmul_problem *p = tile->problem;
    const matrix *c = is_last ? &to->result : &to->partial;
    const int64_t col = tile->col;
    epilogue *e = &product->epilogue;
    product->c = matrix_element(c, row - tile->row, 0);
    product->c_stride = c->row, product->c_dtype = c->dtype;
    product->lower = p->symmetric, product->diagonal = row - col;
    product->bias = is_first ? to->bias : NULL;
    *e = epilogue_at(p->epilogue, &p->c, row, col);
    if (!is_first) {
        e->term.rank = 0;
        e->beta = 1, e->addend_stride = to->partial.row;
        e->addend = matrix_element(&to->partial, row - tile->row, 0);
    }
    e->finish = is_last ? e->finish : FINISH_NONE;
}

static void multiply_blocks(tile_runner *runner, const work_tile *tile, const tile_targets *to) {
    const matmul_problem *p = tile->problem;
    const microkernel *kernel = p->blocks.kernel;
    pack_buffers *buffers = buffers_of(runner->worker);
    const int64_t end = tile->row + tile->rows, most_rows = rows_at_once(tile);
    const bool keeps_a = kept_a_begin(&runner->kept, tile);
    if (keeps_a)
        runner->own.problem = NULL;
    block_product product; /* filled in by field: clearing all of it shows in tiny products */
    product.n = tile->cols, product.next = p->next, product.a_buffer = NULL;
    product.a_scales = product.b_scales = NULL;
    product.streams_b = streams_b(p);
    /* An empty sum reads neither operand. */
    product.a = product.b = buffers->a;
    product.a_row = product.a_depth = product.b_panel = product.b_depth = 0;
    for (int64_t start = p->blocks.first; start < max_i64(p->blocks.end, 1);
         start += p->blocks.depth) {
        const int64_t depth = min_i64(p->blocks.depth, p->blocks.end - start);
        product.k = packed_steps(kernel, depth);
        if (depth > 0)
            provide_b(runner, tile, start, depth, &product);
        upcoming_block next_b = upcoming_b(tile, start);
        for (int64_t row = tile->row; row < end; row += most_rows) {
            product.m = min_i64(most_rows, end - row);
            provide_c(tile, to, row, start == p->blocks.first, start + depth == p->blocks.end,
                      &product);
            product.upcoming[0] = keeps_a && kept_a_has_row(&runner->kept, tile, row + product.m)
                                      ? (upcoming_block){0}
                                      : upcoming_a(tile, row, most_rows, start);
            product.upcoming[1] = upcoming_share(&next_b, ceil_div(end - row, most_rows));
            if (depth > 0)
                provide_a(runner, tile, keeps_a, row, start, depth, &product);
            kernel->run(&product);
        }
    }
    if (keeps_a)
        kept_a_end(&runner->kept, tile);
}

static void multiply_by_dots(tile_runner *runner, const work_tile *tile, const tile_targets *to) {
    const matmul_problem *p = tile->problem;
    const epilogue *e = &p->epilogue;
    const bool is_plain = e->alpha == 1 && !e->addend && !e->term.rank && !to->bias &&
                          e->finish == FINISH_NONE && p->c.dtype == ORTHIC_FLOAT32;
    float *sums = is_plain ? to->result.data : (void *)buffers_of(runner->worker)->staged_c;
    kernels_of(runner->worker)
        ->gemm->multiply_dots(&(dot_products){.m = tile->rows,
                                              .n = tile->cols,
                                              .k = p->k,
                                              .a = matrix_element(&p->a, tile->row, 0),
                                              .b = matrix_element(&p->b, 0, tile->col),
                                              .c = sums,
                                              .a_stride = p->a.row,
                                              .b_stride = p->b.col,
                                              .c_stride = is_plain ? p->c.row : tile->cols,
                                              .next = p->next});
    for (int64_t i = 0; !is_plain && i < tile->rows; i++) {
        const float one = 1; /* 1 times a row of sums takes them through the epilogue */
        block_product product = {.m = 1,
                                 .n = tile->cols,
                                 .k = 1,
                                 .a = &one,
                                 .b = sums + i * tile->cols,
                                 .b_panel = p->blocks.kernel->nr};
        provide_c(tile, to, tile->row + i, true, true, &product);
        p->blocks.kernel->run(&product);
    }
}

/* As many rows at a time as the buffer holds. A C without contiguous rows is copied from there. */
static void multiply_staged(tile_runner *runner, const work_tile *tile, tile_targets to) {
    const matmul_problem *p = tile->problem;
    const orthic_dtype dtype = sum_dtype(p->blocks.kernel);
    const int64_t stride = round_up(tile->cols, LINE_FLOATS), end = tile->row + tile->rows,
                  most = STAGED_C_BYTES / dtype_bytes(dtype) / stride,
                  each = min_i64(most, round_up(even_piece(tile->rows, most), PACKED_ROWS));
    to.partial = typed_rows(buffers_of(runner->worker)->staged_c, dtype, stride);
    for (work_tile part = *tile; part.row < end; part.row += each) {
        const matrix c = submatrix(p->c, part.row, part.col);
        const bool is_scattered = !has_contiguous_c(p);
        part.rows = min_i64(each, end - part.row);
        to.result = is_scattered ? to.partial : c;
        multiply_blocks(runner, &part, &to);
        for (int64_t i = 0; is_scattered && i < part.rows; i++)
            for (int64_t j = 0; j < part.cols; j++)
                element_set(c.dtype, c.data, i * c.row + j * c.col,
                            element_get(dtype, to.partial.data, i * stride + j));
    }
}

static void mirror_tile(const kernel_table *kernels, const work_tile *tile) {
    const matmul_problem *p = tile->problem;
    const int64_t stride = p->c.row, end = tile->row + tile->rows, col_end = tile->col + tile->cols;
    const int64_t square = max_i64(0, col_end - tile->row); /* the part on the diagonal */
    float *rows = matrix_element(&p->c, tile->row, 0);
    if (square > 0) {
        for (int64_t i = 0; i < square; i++)
            rows[i * stride + tile->row + i] += p->add_diagonal;
        kernels->mirror(rows + tile->row, stride, square);
        kernels->transpose(rows + square * stride + tile->row, stride, end - col_end, square,
                           rows + col_end, stride);
    }
    kernels->transpose(rows + tile->col, stride, tile->rows, tile->cols - square,
                       matrix_element(&p->c, tile->col, tile->row), stride);
}

void work_tile_run(tile_runner *runner, const work_tile *tile) {
    const matmul_problem *p = tile->problem;
    const matrix corner = submatrix(p->c, tile->row, tile->col);
    const tile_targets to = {
        .partial = corner, .result = corner, .bias = bias_of(buffers_of(runner->worker), tile)};
    if (p->blocks.by_dots)
        multiply_by_dots(runner, tile, &to);
    else if (p->blocks.stages_c)
        multiply_staged(runner, tile, to);
    else
        multiply_blocks(runner, tile, &to);
    if (p->symmetric)
        mirror_tile(kernels_of(runner->worker), tile);
}
