#include "matmul/plan.h"

#include <stdatomic.h>

enum {
    UNIT_ROWS = 4 * TILE_ROWS,
    /* A multiple of every vector's length too, so tiles on the diagonal stay inside their claim. */
    SYMMETRIC_UNIT_ROWS = 48,
    SHARING_MIN_ROWS = 48,    /* with fewer for each, threads share a strip's columns instead */
    REPACKING_MIN_ROWS = 288, /* the smallest claim or band that pays for packing B anew */
    SHALLOW_MIN_FLOATS = 1 << 16,
    DEPTH_IN_PLACE = 1024, /* the longest block of a sum, where A is read as it lies */
    SHALLOW_DEPTH = 32,
    SHALLOW_WIDTH = 256,
    DEPTH_WORTH_PACKING = 16,
};

static int64_t plan_words(const orthic_context *context, matmul_problem *p, int64_t floats) {
    matmul_plan *plan = &p->plan;
    const word_kind wanted = p->a8.codes ? WORDS_BFLOAT16 : p->arithmetic;
    plan->kind = word_multiplier_of(context, wanted) ? wanted : WORDS_FLOAT32;
    plan->takes_words = p->k > 0 && (p->a8.codes || plan->kind != WORDS_FLOAT32);
    if (!plan->takes_words)
        return 0;
    plan->pack_a = plan->is_shallow = false;
    plan->depth = round_up(
        even_piece(p->k, plan->kind == WORDS_FLOAT32 ? MAX_WORDS : 2 * MAX_WORDS), WORD_GROUP);
    return min_i64(MAX_WORD_COLS, floats / words_of(plan->kind, plan->depth));
}

/* The depth decides the bits, so it follows from the shapes and the instruction set alone. */
int64_t matmul_plan_depth(const orthic_context *context, matmul_problem *p) {
    const kernel_table *kernels = kernels_of(context);
    matmul_plan *plan = &p->plan;
    const int64_t floats = min_i64(context->l2_bytes / 2 / (int64_t)sizeof(float), PACKED_B_FLOATS);
    if (p->a8.codes || p->arithmetic != WORDS_FLOAT32) {
        const int64_t cols = plan_words(context, p, floats);
        if (plan->takes_words)
            return cols;
    }
    plan->pack_a = p->k > DEPTH_WORTH_PACKING && p->a.row == 1 && p->a.col > 2 * (int64_t)TILE_ROWS;
    /* Walking down whole columns of such a B would touch a page at each step. */
    plan->is_shallow = !plan->pack_a && p->b.col == 1 && p->m <= ROWS_WORTH_PACKING &&
                       p->k > SHALLOW_DEPTH && p->n > SHALLOW_MIN_FLOATS / p->k;
    const int64_t limit = plan->pack_a       ? kernels->depth_packed
                          : plan->is_shallow ? SHALLOW_DEPTH
                                             : DEPTH_IN_PLACE;
    plan->depth = p->k <= limit ? max_i64(p->k, 1) : even_piece(p->k, limit);
    if (plan->is_shallow)
        return SHALLOW_WIDTH;
    return floats / plan->depth;
}

static void plan_blocks(const orthic_context *context, matmul_problem *p) {
    const int64_t tile_cols = kernels_of(context)->tile_cols;
    const int64_t most = max_i64(1, matmul_plan_depth(context, p) / tile_cols);
    const int64_t panels = ceil_div(max_i64(p->n, 1), tile_cols);
    const int64_t least_strips = ceil_div(context->threads, max_i64(1, p->m / SHARING_MIN_ROWS));
    p->plan.width = even_piece(panels, min_i64(most, ceil_div(panels, least_strips))) * tile_cols;
}

static void plan_units(int threads, matmul_problem *p) {
    matmul_plan *plan = &p->plan;
    const bool repacks = plan->depth < p->k;
    plan->unit_rows = p->symmetric ? SYMMETRIC_UNIT_ROWS : repacks ? TILE_ROWS : UNIT_ROWS;
    plan->strips = ceil_div(p->n, plan->width);
    /* Threads on neighbouring strips take each other's lines of C, through the prefetchers. */
    const int64_t band_rows =
        plan->strips <= 2 * (int64_t)threads ? SHARING_MIN_ROWS : REPACKING_MIN_ROWS;
    const int64_t bands = p->symmetric ? 1 : max_i64(1, min_i64(threads, p->m / band_rows));
    plan->strip_units = ceil_div(p->m, plan->unit_rows * bands);
    plan->units = bands * plan->strips * plan->strip_units;
    plan->unit_work = (double)min_i64(p->m, plan->unit_rows) * (double)min_i64(p->n, plan->width) *
                      (double)max_i64(p->k, 1);
    /* A sum of one block keeps its packed B from claim to claim, so its claims may be small. */
    plan->least_units =
        !repacks ? 1 : REPACKING_MIN_ROWS / plan->unit_rows / (p->symmetric ? 3 : 1);
}

work_list matmul_plan_all(orthic_context *context, matmul_problem *problems, int64_t count) {
    double work = 0;
    for (matmul_problem *p = problems + count; p-- > problems;) {
        p->plan.work_after = work;
        work +=
            (double)max_i64(p->m, TILE_ROWS) * (double)p->n * (double)p->k / (p->symmetric ? 2 : 1);
    }
    if (work < THREADED_MIN_WORK)
        context = context->workers;
    int64_t units = 0;
    for (matmul_problem *p = problems; p < problems + count; p++) {
        plan_blocks(context, p);
        plan_units(context->threads, p);
        p->plan.first_unit = units;
        units += p->plan.units;
    }
    for (int lane = 0; lane < context->threads; lane++)
        atomic_store_explicit(&context->workers[lane].next_unit, 0, memory_order_relaxed);
    return (work_list){context, problems, count};
}

/* How many units to claim from `unit` on, if the lane has `in_lane` left of this problem: half of
 * all the work left in the lane, within one strip. */
static int64_t portion(const matmul_plan *plan, int threads, int64_t unit, int64_t in_lane) {
    const int64_t most = min_i64(in_lane, plan->strip_units - unit % plan->strip_units);
    const double left = (double)in_lane + plan->work_after / plan->unit_work / threads;
    const int64_t share = max_i64(plan->least_units, (int64_t)(left / 2));
    return threads == 1 || 2 * most <= 3 * share ? most : share;
}

/* A symmetric result's strips start at the diagonal, so their last units are empty. */
static claim claim_of(const matmul_problem *p, int64_t unit, int64_t units) {
    const matmul_plan *plan = &p->plan;
    const int64_t strip = unit / plan->strip_units, band = strip / plan->strips;
    claim part = {.problem = p, .col = strip % plan->strips * plan->width};
    part.row = (band * plan->strip_units + unit % plan->strip_units) * plan->unit_rows +
               (p->symmetric ? part.col : 0);
    part.rows = min_i64(units * plan->unit_rows, p->m - part.row);
    part.cols = min_i64(plan->width, (p->symmetric ? part.row + part.rows : p->n) - part.col);
    return part;
}

bool matmul_claim(const work_list *list, int lane, claim *part) {
    const int threads = list->context->threads;
    _Atomic int64_t *cursor = &list->context->workers[lane].next_unit;
    const matmul_problem *p = part->problem ? part->problem : list->problems;
    for (int64_t seen = atomic_load(cursor); p < list->problems + list->count;) {
        const matmul_plan *plan = &p->plan;
        const int64_t unit = max_i64(seen - plan->first_unit, plan->units * lane / threads);
        const int64_t in_lane = plan->units * (lane + 1) / threads - unit;
        if (in_lane <= 0) {
            p++;
            continue;
        }
        const int64_t units = portion(plan, threads, unit, in_lane);
        if (!atomic_compare_exchange_strong(cursor, &seen, plan->first_unit + unit + units))
            continue;
        *part = claim_of(p, unit, units);
        if (part->rows > 0)
            return true;
        seen = plan->first_unit + unit + units;
    }
    return false;
}
