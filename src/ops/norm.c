/* A task is a span of rows. Each has its own sums for dweight and dbias, which are added in order.
 */
#include "ops/norm.h"

#include <string.h>

#include "threads/parallel.h"

enum {
    LEAST_SPAN_ELEMENTS = 12288,
    LONG_SPAN_ELEMENTS = 1 << 18,
    MOST_SPANS_PER_THREAD = 16,
    MAX_SPANS_WITH_SUMS = 256,
    ROWS_PER_SUMS = 32, /* the fewest that are worth sums of their own */
    STAGED_ROWS = 64,
    STAGED_ELEMENTS = 1 << 16,
};

typedef struct {
    const norm_problem *problem;
    int64_t span_rows, spans;
    bool is_gradient, prefetches, streams;
} norm_plan;

/* Only the kernel's first and last block of a span do not overlap reading with writing, so spans
 * are long. With sums their number decides the bits; a power of two divides among most thread
 * counts. */
static int64_t span_rows_with_sums(int64_t rows, int64_t width) {
    const int64_t elements = rows * width,
                  most = min_i64(MAX_SPANS_WITH_SUMS,
                                 min_i64(rows / ROWS_PER_SUMS, elements / LEAST_SPAN_ELEMENTS));
    int64_t spans = 1;
    while (
        2 * spans <= most &&
        (spans == 1 || spans * min_i64(spans * 2 * SPAN_ELEMENTS, LONG_SPAN_ELEMENTS) < elements))
        spans *= 2;
    return ceil_div(rows, spans);
}

static int64_t span_rows_of(const orthic_context *context, const norm_rows *all) {
    if (all->dweight)
        return span_rows_with_sums(all->rows, all->width);
    const int64_t elements = all->rows * all->width, threads = context->threads,
                  each = min_i64(MOST_SPANS_PER_THREAD,
                                 ceil_div(elements, threads * LONG_SPAN_ELEMENTS));
    return ceil_div(all->rows, max_i64(1, min_i64(threads * each, elements / LEAST_SPAN_ELEMENTS)));
}

static int64_t sums_bytes(int64_t width, orthic_dtype sums) {
    return round_up(width * dtype_bytes(sums), CACHE_LINE);
}

/* The first span adds to dweight and dbias themselves. */
int64_t norm_partial_bytes(int64_t rows, int64_t width, orthic_dtype sums) {
    return 2 * sums_bytes(width, sums) * (ceil_div(rows, span_rows_with_sums(rows, width)) - 1);
}

static void *sums_of(const norm_problem *p, int64_t span, bool of_bias) {
    if (span == 0)
        return of_bias ? p->all.dbias : p->all.dweight;
    return (char *)p->partial_sums +
           (2 * (span - 1) + of_bias) * sums_bytes(p->all.width, norm_sums_dtype(p->all.dtype));
}

static bool is_staged(const row_view *view) { return view && !row_view_has_dense_rows(view); }

static int64_t staged_rows_of(const norm_rows *all) {
    return min_i64(STAGED_ROWS, ceil_div(STAGED_ELEMENTS, all->width));
}

static void *stage(const norm_rows *all, arena *memory) {
    return arena_take(memory, staged_rows_of(all) * all->width, dtype_bytes(all->dtype));
}

int64_t norm_worker_bytes(const norm_problem *problem) {
    arena size = {0};
    for (norm_matrix m = 0; m < NORM_MATRICES; m++)
        if (is_staged(problem->views[m]))
            stage(&problem->all, &size);
    return size.used;
}

/* Points `part` at as many rows from `row` on as one call of a kernel can take. */
static void take_rows(const norm_problem *p, int64_t row, orthic_context *worker, norm_rows *part) {
    const norm_rows *all = &p->all;
    for (norm_matrix m = 0; m < NORM_MATRICES; m++) {
        if (p->views[m])
            part->rows = min_i64(part->rows, row_view_run(p->views[m], row));
        if (is_staged(p->views[m]))
            part->rows = min_i64(part->rows, staged_rows_of(all)),
            part->prefetches = part->streams = false;
    }
    arena memory = {.base = worker->scratch.data};
    for (norm_matrix m = 0; m < NORM_MATRICES; m++) {
        if (is_staged(p->views[m]))
            part->at[m] = (strided_rows){.data = stage(all, &memory), .stride = all->width};
        else if (p->views[m])
            part->at[m] = row_view_at(p->views[m], row);
        else
            part->at[m].data = element_at(all->at[m].data, all->dtype, row * all->at[m].stride);
    }
    part->mean = element_at(all->mean, norm_sums_dtype(all->dtype), row);
    part->deviation = element_at(all->deviation, norm_sums_dtype(all->dtype), row);
    part->scale = element_at(all->scale, ORTHIC_FLOAT32, row);
}

static void run_span(void *argument, int64_t span, orthic_context *worker) {
    const norm_plan *plan = argument;
    const norm_problem *p = plan->problem;
    const kernel_table *kernels = kernels_of(worker);
    norm_rows part = p->all;
    part.prefetches = plan->prefetches, part.streams = plan->streams;
    /* The sums grow in the thread's own buffer. Next to what another thread reads, that thread's
     * prefetcher would take them away after each row. */
    const orthic_dtype sums = norm_sums_dtype(part.dtype);
    const size_t bytes = (size_t)(part.width * dtype_bytes(sums));
    const int64_t padded = sums_bytes(part.width, sums);
    const bool sums_apart = part.dweight && plan->spans > 1 && 2 * padded <= PACK_BYTES;
    if (part.dweight) {
        part.dweight = memset(sums_apart ? worker->pack : sums_of(p, span, false), 0, bytes);
        part.dbias =
            memset(sums_apart ? (char *)worker->pack + padded : sums_of(p, span, true), 0, bytes);
    }
    const int64_t end = min_i64(p->all.rows, (span + 1) * plan->span_rows);
    for (int64_t row = span * plan->span_rows; row < end; row += part.rows) {
        part.rows = end - row;
        take_rows(p, row, worker, &part);
        for (norm_matrix m = 0; m < NORM_Y; m++)
            if (is_staged(p->views[m]))
                row_view_copy(kernels, p->views[m], row, part.rows, part.at[m].data, false);
        (plan->is_gradient ? kernels->norm_gradient : kernels->norm)(&part);
        for (norm_matrix m = NORM_Y; m < NORM_MATRICES; m++)
            if (is_staged(p->views[m]))
                row_view_copy(kernels, p->views[m], row, part.rows, part.at[m].data, true);
    }
    if (sums_apart) {
        memcpy(sums_of(p, span, false), part.dweight, bytes);
        memcpy(sums_of(p, span, true), part.dbias, bytes);
    }
}

static void add_partial_sums(void *argument, int64_t first, int64_t end) {
    const norm_plan *plan = argument;
    for (int64_t i = 2; i < 2 * plan->spans; i++) {
        void *total = sums_of(plan->problem, 0, i % 2),
             *part = sums_of(plan->problem, i / 2, i % 2);
        if (plan->problem->all.dtype == ORTHIC_FLOAT64)
            for (int64_t j = first; j < end; j++)
                ((double *)total)[j] += ((const double *)part)[j];
        else
            for (int64_t j = first; j < end; j++)
                ((float *)total)[j] += ((const float *)part)[j];
    }
}

void norm_run(orthic_context *context, const norm_problem *problem) {
    const norm_rows *all = &problem->all;
    int64_t matrices = 0;
    for (norm_matrix m = 0; m < NORM_MATRICES; m++)
        matrices += all->at[m].data || problem->views[m];
    norm_plan plan = {.problem = problem, .span_rows = span_rows_of(context, all)};
    plan.spans = ceil_div(all->rows, plan.span_rows);
    plan.is_gradient = all->at[NORM_DY].data || problem->views[NORM_DY];
    const int64_t bytes = matrices * all->rows * all->width * dtype_bytes(all->dtype);
    plan.prefetches = bytes > context->prefetch_bytes, plan.streams = bytes > context->stream_bytes;
    parallel_for(context, plan.spans, run_span, &plan);
    if (all->dweight && plan.spans > 1)
        parallel_spans(context, all->width, plan.spans, add_partial_sums, &plan);
}
