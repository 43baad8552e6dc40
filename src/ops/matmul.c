/* C is cut into strips of columns. A thread packs a block of B, which stays in its second cache,
 * and runs rows of A past it. Threads claim rows of a strip in shrinking portions: few blocks are
 * packed twice, and all threads end together even if one is slow. */
#include "ops/matmul.h"

#include <stdatomic.h>

#include "base/parallel.h"

enum {
    PACKED_A_ROWS = 16 * TILE_ROWS,
    PACKED_B_BYTES = PACK_BYTES / 2,
    UNIT_ROWS = 4 * TILE_ROWS,
    /* A multiple of every vector's length too, so tiles on the diagonal stay inside their claim. */
    SYMMETRIC_UNIT_ROWS = 48,
    ROWS_WORTH_PACKING = 2 * TILE_ROWS,
    REPACKING_MIN_ROWS = 96, /* the smallest claim that pays for packing B anew */
    THREADED_MIN_WORK = 1 << 18,
};

/* Rows [row, row + rows) of the strip that starts at column `col`. */
typedef struct {
    const matmul_problem *problem;
    int64_t row, rows, col, cols;
} claim;

/* The block of B that a thread holds. */
typedef struct {
    const matmul_problem *problem;
    int64_t col, cols, start;
} packed_block;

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
    if (b.col == 1 && p->m <= ROWS_WORTH_PACKING) {
        product->b = b.data, product->b_panel = kernels->tile_cols, product->b_depth = b.row;
        return;
    }
    if (held->problem != p || held->col != part->col || held->start != start ||
        held->cols < part->cols)
        pack_b(kernels, b, product->k, part->cols, worker->pack);
    *held = (packed_block){p, part->col, part->cols, start};
    product->b = worker->pack;
    product->b_panel = product->k * kernels->tile_cols;
    product->b_depth = kernels->tile_cols;
}

/* Points `product` at C from [row, col]. The first block of a sum takes the addend and the bias,
 * later ones add to C, and the last one finishes. */
static void aim_at_c(const matmul_problem *p, int64_t row, int64_t col, bool first, bool last,
                     block_product *product) {
    epilogue e = p->epilogue;
    product->c = p->c + row * p->c_stride + col;
    product->c_stride = p->c_stride;
    product->lower = p->symmetric;
    product->diagonal = row - col;
    if (!first)
        e = (epilogue){e.alpha, 1, p->c, p->c_stride, NULL, e.finish, e.saved};
    e.addend = e.addend ? e.addend + row * e.addend_stride + col : NULL;
    e.bias = e.bias ? e.bias + col : NULL;
    e.saved = e.saved ? e.saved + row * p->c_stride + col : NULL;
    e.finish = last ? e.finish : FINISH_NONE;
    product->epilogue = e;
}

static void multiply_blocks(orthic_context *worker, const claim *part, packed_block *held) {
    const kernel_table *kernels = kernels_of(worker);
    const matmul_problem *p = part->problem;
    float *packed_a = worker->pack + PACKED_B_BYTES / sizeof(float);
    const int64_t end = part->row + part->rows, step = p->plan.pack_a ? PACKED_A_ROWS : part->rows;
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
                product.a_panel = TILE_ROWS * p->a.row, product.a_row = p->a.row,
                product.a_depth = p->a.col;
            }
            if (p->plan.pack_a) {
                kernels->pack_a(product.a, p->a.col, product.m, product.k, packed_a);
                product.a = packed_a;
                product.a_panel = product.k * PACKED_A_STRIDE, product.a_depth = PACKED_A_STRIDE;
            }
            aim_at_c(p, row, part->col, start == 0, start + product.k == p->k, &product);
            kernels->multiply(&product);
        }
    }
}

/* One row times a transposed matrix, as in sampling: packing would cost more than the product. */
static bool is_dot_products(const matmul_problem *p) {
    return p->m == 1 && p->k > 0 && p->a.col == 1 && p->b.row == 1;
}

static void multiply_by_dots(orthic_context *worker, const claim *part, packed_block *held) {
    const kernel_table *kernels = kernels_of(worker);
    const matmul_problem *p = part->problem;
    *held = (packed_block){0};
    for (int64_t j = 0; j < part->cols; j++)
        worker->pack[j] = kernels->dot(p->a.data, p->b.data + (part->col + j) * p->b.col, p->k);
    const float one = 1; /* 1 times the row of sums takes them through the epilogue */
    block_product product = {.m = 1,
                             .n = part->cols,
                             .k = 1,
                             .a = &one,
                             .b = worker->pack,
                             .b_panel = kernels->tile_cols};
    aim_at_c(p, 0, part->col, true, true, &product);
    kernels->multiply(&product);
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

static void plan_blocks(const orthic_context *context, matmul_problem *p) {
    const kernel_table *kernels = kernels_of(context);
    matmul_plan *plan = &p->plan;
    /* The depth decides the bits, so it follows from the shapes and the instruction set alone. */
    plan->pack_a = p->k > 0 && p->a.row == 1 && p->a.col > PACKED_A_STRIDE;
    plan->depth = even_piece(max_i64(p->k, 1),
                             plan->pack_a ? kernels->depth_packed : kernels->depth_in_place);
    int64_t floats = min_i64(context->l2_bytes / 2, PACKED_B_BYTES) / (int64_t)sizeof(float);
    int64_t panels = ceil_div(max_i64(p->n, 1), kernels->tile_cols);
    int64_t most = max_i64(1, floats / (plan->depth * kernels->tile_cols));
    if (context->threads > 1) { /* too few rows to share: share columns */
        int64_t strips = ceil_div(context->threads, max_i64(1, p->m / REPACKING_MIN_ROWS));
        most = min_i64(most, ceil_div(panels, strips));
    }
    plan->width = even_piece(panels, most) * kernels->tile_cols;
    plan->unit_rows = p->symmetric ? SYMMETRIC_UNIT_ROWS : UNIT_ROWS;
    plan->strip_units = ceil_div(p->m, plan->unit_rows);
    plan->unit_work = (double)min_i64(p->m, plan->unit_rows) * (double)min_i64(p->n, plan->width) *
                      (double)max_i64(p->k, 1);
}

static int64_t end_unit(const matmul_problem *p) {
    return p->plan.first_unit + p->plan.strip_units * ceil_div(p->n, p->plan.width);
}

typedef struct {
    const matmul_problem *problems;
    int64_t units;
    int threads;
    _Alignas(CACHE_LINE) _Atomic int64_t next_unit;
} work_list;

/* How many units to claim from `unit` on: a share of the work that is left, within one strip. */
static int64_t portion(const work_list *list, const matmul_problem *p, int64_t unit) {
    const matmul_plan *plan = &p->plan;
    int64_t in_strip = plan->strip_units - (unit - plan->first_unit) % plan->strip_units;
    if (list->threads == 1)
        return in_strip;
    double left = (double)(end_unit(p) - unit) + plan->work_after / plan->unit_work;
    if (p->symmetric)
        left /= 2;
    int64_t least = plan->depth < p->k ? REPACKING_MIN_ROWS / plan->unit_rows : 1;
    int64_t share = max_i64(least, (int64_t)(left / (2 * list->threads)));
    return 2 * in_strip <= 3 * share ? in_strip : share;
}

/* A symmetric result's strips start at the diagonal, so their last units are empty. */
static claim claim_of(const matmul_problem *p, int64_t unit, int64_t units) {
    const matmul_plan *plan = &p->plan;
    claim part = {.problem = p, .col = (unit - plan->first_unit) / plan->strip_units * plan->width};
    part.row = (unit - plan->first_unit) % plan->strip_units * plan->unit_rows +
               (p->symmetric ? part.col : 0);
    part.rows = min_i64(units * plan->unit_rows, p->m - part.row);
    part.cols = min_i64(plan->width, (p->symmetric ? part.row + part.rows : p->n) - part.col);
    return part;
}

static void work_through_list(void *argument, int64_t task, orthic_context *worker) {
    (void)task;
    work_list *list = argument;
    const matmul_problem *p = list->problems;
    packed_block held = {0};
    for (int64_t unit; (unit = atomic_load(&list->next_unit)) < list->units;) {
        while (unit >= end_unit(p))
            p++;
        int64_t units = portion(list, p, unit);
        if (!atomic_compare_exchange_strong(&list->next_unit, &unit, unit + units))
            continue;
        claim part = claim_of(p, unit, units);
        if (part.rows <= 0)
            continue;
        if (is_dot_products(p))
            multiply_by_dots(worker, &part, &held);
        else
            multiply_blocks(worker, &part, &held);
        if (p->symmetric)
            mirror_claim(kernels_of(worker), &part);
    }
}

void matmul_all(orthic_context *context, matmul_problem *problems, int64_t count) {
    double work = 0;
    for (int64_t i = count - 1; i >= 0; i--) {
        matmul_problem *p = &problems[i];
        p->plan.work_after = work;
        work +=
            (double)max_i64(p->m, TILE_ROWS) * (double)p->n * (double)p->k / (p->symmetric ? 2 : 1);
    }
    if (work < THREADED_MIN_WORK)
        context = context->workers;
    work_list list = {.problems = problems, .threads = context->threads};
    for (int64_t i = 0; i < count; i++) {
        plan_blocks(context, &problems[i]);
        problems[i].plan.first_unit = list.units;
        list.units = end_unit(&problems[i]);
    }
    parallel_for(context, min_i64(context->threads, list.units), work_through_list, &list);
}
