/* A thread packs a block of B, which stays in its second cache, and runs rows of A past it. */
#include "matmul/matmul.h"

#include "matmul/matmul_words.h"
#include "threads/parallel.h"

enum {
    FETCHED_A_ROWS = 4 * TILE_ROWS,

    MOST_DOT_ROWS = 2 * TILE_ROWS, /* times a transposed B, fewer rows do not repay packing */
    LEAST_DOT_DEPTH = 16,
    FETCHING_MAX_SIDE =
        96, /* with more rows and more depth, waiting for memory is a small part of the time */
    SMALL_SIDE =
        128, /* a B this narrow is nearly dense as it lies, and so few rows cannot repay a copy */
};

static void pack_b(const kernel_table *kernels, operand b, int64_t k, int64_t n, float *packed) {
    const int64_t width = kernels->tile_cols;
    if (b.col == 1) {
        kernels->pack_b(b.data, b.row, k, n, packed);
        return;
    }
    for (int64_t j = 0; j < n; j += width) {
        int64_t cols = min_i64(width, n - j);
        const float *from = b.data + j * b.col;
        float *panel = packed + j * k;
        if (b.row == 1)
            kernels->transpose(from, b.col, cols, k, panel, width);
        else
            for (int64_t p = 0; p < k; p++)
                for (int64_t i = 0; i < cols; i++)
                    panel[p * width + i] = from[p * b.row + i * b.col];
    }
}

/* Points `product` at the block of B from depth `start` on, packing it where that pays. */
static void provide_b(orthic_context *worker, const claim *part, int64_t start, packed_block *held,
                      block_product *product) {
    const kernel_table *kernels = kernels_of(worker);
    const matmul_problem *p = part->problem;
    operand b = {p->b.data + start * p->b.row + part->col * p->b.col, p->b.row, p->b.col};
    if (b.col == 1 && (p->m <= ROWS_WORTH_PACKING || max_i64(b.row, part->rows) <= SMALL_SIDE)) {
        product->b = b.data, product->b_panel = kernels->tile_cols, product->b_depth = b.row;
        return;
    }
    if (!is_held(held, part, start))
        pack_b(kernels, b, product->k, part->cols, worker->pack);
    product->b = worker->pack;
    product->b_panel = product->k * kernels->tile_cols;
    product->b_depth = kernels->tile_cols;
}

/* The transposed A from `row` on at this depth, or else the claim's first rows at the next. */
static upcoming_block next_block_of_a(const claim *part, int64_t row, int64_t start) {
    const matmul_problem *p = part->problem;
    if (row >= part->row + part->rows)
        row = part->row, start += p->plan.depth;
    if (start >= p->k)
        return (upcoming_block){0};
    return (upcoming_block){p->a.data + row + start * p->a.col,
                            min_i64(p->plan.depth, p->k - start),
                            min_i64(FETCHED_A_ROWS, part->row + part->rows - row), p->a.col};
}

/* The claim's columns of B at the depth after `start`. */
static upcoming_block next_block_of_b(const claim *part, int64_t start) {
    const matmul_problem *p = part->problem;
    start += p->plan.depth;
    if (start >= p->k)
        return (upcoming_block){0};
    return (upcoming_block){p->b.data + start * p->b.row + part->col,
                            min_i64(p->plan.depth, p->k - start), part->cols, p->b.row};
}

static void multiply_blocks(orthic_context *worker, const claim *part, packed_block *held) {
    const kernel_table *kernels = kernels_of(worker);
    const matmul_problem *p = part->problem;

    const int64_t end = part->row + part->rows, step = p->plan.pack_a ? FETCHED_A_ROWS : part->rows;
    for (int64_t start = 0; start < max_i64(p->k, 1); start += p->plan.depth) {
        block_product product = {.n = part->cols, .k = min_i64(p->plan.depth, p->k - start)};
        if (product.k > 0)
            provide_b(worker, part, start, held, &product);
        else
            product.a = product.b = worker->pack; /* an empty sum reads neither */
        for (int64_t row = part->row; row < end; row += step) {
            product.m = min_i64(step, end - row);
            if (product.k > 0) {
                product.a = p->a.data + row * p->a.row + start * p->a.col;
                product.a_row = p->a.row, product.a_depth = p->a.col;
            }
            if (p->plan.pack_a) {
                product.a_buffer = worker->pack + PACKED_B_FLOATS;
                product.upcoming = next_block_of_a(part, row + step, start);
            } else if (p->plan.is_shallow) {
                product.upcoming = next_block_of_b(part, start);
            }
            product.next = p->next;
            aim_at_c(p, row, part->col, start == 0, start + product.k == p->k, &product);
            kernels->multiply(&product);
        }
    }
}

static bool is_dot_products(const matmul_problem *p) {
    return max_i64(p->m, p->whole_m) <= MOST_DOT_ROWS && p->k >= LEAST_DOT_DEPTH && p->a.col == 1 &&
           p->b.row == 1 && p->b.col != 1 && !p->symmetric;
}

static void multiply_by_dots(orthic_context *worker, const claim *part, packed_block *held) {
    const kernel_table *kernels = kernels_of(worker);
    const matmul_problem *p = part->problem;
    const epilogue *e = &p->epilogue;
    const bool is_plain = e->alpha == 1 && !e->addend && !e->bias && e->finish == FINISH_NONE;
    kernels->multiply_dots(
        &(dot_products){part->rows, part->cols, p->k, p->a.data + part->row * p->a.row,
                        p->b.data + part->col * p->b.col,
                        is_plain ? p->c + part->row * p->c_stride + part->col : worker->pack,
                        p->a.row, p->b.col, is_plain ? p->c_stride : part->cols, p->next});
    *held = (packed_block){0};
    for (int64_t i = 0; !is_plain && i < part->rows; i++) {
        const float one = 1; /* 1 times a row of sums takes them through the epilogue */
        block_product product = {.m = 1,
                                 .n = part->cols,
                                 .k = 1,
                                 .a = &one,
                                 .b = worker->pack + i * part->cols,
                                 .b_panel = kernels->tile_cols};
        aim_at_c(p, part->row + i, part->col, true, true, &product);
        kernels->multiply(&product);
    }
}

static void mirror_claim(const kernel_table *kernels, const claim *part) {
    const matmul_problem *p = part->problem;
    const int64_t stride = p->c_stride, end = part->row + part->rows,
                  col_end = part->col + part->cols;
    const int64_t square = max_i64(0, col_end - part->row); /* the part on the diagonal */
    float *rows = p->c + part->row * stride;
    if (square > 0) {
        for (int64_t i = 0; i < square; i++)
            rows[i * stride + part->row + i] += p->add_diagonal;
        kernels->mirror(rows + part->row, stride, square);
        kernels->transpose(rows + square * stride + part->row, stride, end - col_end, square,
                           rows + col_end, stride);
    }
    kernels->transpose(rows + part->col, stride, part->rows, part->cols - square,
                       p->c + part->col * stride + part->row, stride);
}

static void multiply_claim(orthic_context *worker, const claim *part, packed_block *held) {
    if (part->problem->plan.takes_words)
        multiply_by_words(worker, part, held);
    else if (is_dot_products(part->problem))
        multiply_by_dots(worker, part, held);
    else
        multiply_blocks(worker, part, held);
    if (part->problem->symmetric)
        mirror_claim(kernels_of(worker), part);
}

void matmul_work(const work_list *list, int lane, orthic_context *worker) {
    const int lanes = list->context->threads;
    packed_block held = {0};
    for (int i = 0; i < lanes; i++)
        for (claim part = {0}; matmul_claim(list, (lane + i) % lanes, &part);)
            multiply_claim(worker, &part, &held);
}

static void run_lane(void *list, int64_t lane, orthic_context *worker) {
    matmul_work(list, (int)lane, worker);
}

void matmul_all(orthic_context *context, matmul_problem *problems, int64_t count) {
    work_list list = matmul_plan_all(context, problems, count);
    parallel_for(list.context, list.context->threads, run_lane, &list);
}

void matmul_alone(orthic_context *worker, matmul_problem *p) {
    const int64_t tile_cols = kernels_of(worker)->tile_cols;
    const int64_t width = max_i64(tile_cols, matmul_plan_depth(worker, p) & -tile_cols);
    /* One call of a kernel does the fetching, so it must be the only one. */
    if (min_i64(p->m, p->k) > FETCHING_MAX_SIDE || p->n > width || p->k > p->plan.depth ||
        p->plan.pack_a)
        p->next.count = 0;
    packed_block held = {0};
    for (int64_t col = 0; col < p->n; col += width)
        multiply_claim(worker, &(claim){p, 0, p->m, col, min_i64(width, p->n - col)}, &held);
}
