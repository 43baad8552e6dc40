#include "matmul/matmul.h"

#include "matmul/partition.h"
#include "matmul/work_tile.h"
#include "threads/parallel.h"

/* With more rows and more depth, waiting for memory is a small part of the time. */
enum { FETCHING_MAX_SIDE = 96 };

void matmul_work(const work_list *list, int lane, orthic_context *worker) {
    orthic_context *context = list->context;
    tile_runner runner = {.worker = worker};
    if (context->threads > 1)
        runner.shared.team = packing_team_of(context, (int)(worker - context->workers));
    for (int i = 0; i < context->threads; i++)
        for (work_tile tile; take_work_tile(list, (lane + i) % context->threads, &tile);)
            work_tile_run(&runner, &tile);
    shared_block_release(&runner.shared);
}

static void run_lane(void *list, int64_t lane, orthic_context *worker) {
    matmul_work(list, (int)lane, worker);
}

void matmul_all(orthic_context *context, matmul_problem *problems, int64_t count) {
    work_list list = partition_all(context, problems, count);
    parallel_for(list.context, list.context->threads, run_lane, &list);
}

void matmul_alone(orthic_context *worker, matmul_problem *p) {
    p->blocks = blocking_of(worker, p), p->parts.shares_b = false;
    const int64_t width = p->blocks.width;
    /* One call of a microkernel does the fetching, so it must be the only one. */
    if (min_i64(p->m, p->k) > FETCHING_MAX_SIDE || p->n > width || p->k > p->blocks.depth ||
        p->blocks.a != A_IN_PLACE)
        p->next.count = 0;
    tile_runner runner = {.worker = worker};
    for (int64_t col = 0; col < p->n && p->m > 0; col += width)
        work_tile_run(&runner, &(work_tile){.problem = p,
                                            .rows = p->m,
                                            .col = col,
                                            .cols = min_i64(width, p->n - col)});
}
