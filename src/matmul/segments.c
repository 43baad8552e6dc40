/* A segment with a small part of the work is one task, which also fetches the next one's matrix.
 * The larger ones go to the engine as a list, whose lanes are the last tasks. Staged segments are a
 * task for each block. */
#include "matmul/segments.h"

#include "base/tensor.h"
#include "matmul/matmul.h"
#include "matmul/plan.h"
#include "threads/parallel.h"

enum {
    TASKS_PER_THREAD =
        16,         /* no task has more than this part of a thread's work, if it can be cut */
    STACK_ROWS = 8, /* moving a matrix of the stack costs as much as so many rows */
};
#define ONE_BY_ONE_MIN_WORK 1e9

typedef struct {
    int64_t segment, first_row, first_task;
} lone_segment;

typedef struct {
    const segment_problem *problem;
    bool is_staged;
    double most_work; /* of a task */
    lone_segment *lone;
    int64_t lone_count, lone_tasks;
    matmul_problem *shared;
    work_list list;
} segment_plan;

static void lay_out(segment_plan *plan, const orthic_context *context, int64_t count,
                    arena *memory) {
    plan->lone = arena_take(memory, count, sizeof *plan->lone);
    plan->shared = arena_take(memory, min_i64(count, (int64_t)TASKS_PER_THREAD * context->threads),
                              sizeof *plan->shared);
}

orthic_status segments_reserve(orthic_context *context, int64_t count, bool for_staging,
                               orthic_error *error) {
    arena size = {0};
    lay_out(&(segment_plan){0}, context, count, &size);
    TRY(scratch_reserve(&context->plan, size.used, error));
    return for_staging ? context_reserve_workers(context, staged_scratch_bytes(), error)
                       : ORTHIC_OK;
}

static strided_matrix moved(strided_matrix x, orthic_dtype dtype, int64_t elements) {
    x.data = element_at(x.data, dtype, elements);
    return x;
}

static staged_product product_of(const segment_problem *p, int64_t segment, int64_t first_row) {
    const strided_matrix left = moved(p->left, p->dtype, first_row * p->left.row),
                         right = moved(p->right, p->dtype, first_row * p->right.row),
                         own = moved(p->stack.first, p->dtype, segment * p->stack.step);
    const int64_t length = p->lengths[segment];
    if (!p->writes_stack)
        return (staged_product){p->dtype,
                                length,
                                p->n,
                                p->k,
                                left,
                                own,
                                moved(p->bias.first, p->dtype, segment * p->bias.step),
                                right};
    if (own.row == 1 && own.col != 1)
        return (staged_product){p->dtype,
                                p->n,
                                p->k,
                                length,
                                strided_transposed(right),
                                left,
                                .c = strided_transposed(own)};
    return (staged_product){p->dtype, p->k,    p->n, length, strided_transposed(left),
                            right,    .c = own};
}

bool segments_need_staging(const segment_problem *p) {
    const strided_matrix result = p->writes_stack ? p->stack.first : p->right;
    return p->dtype != ORTHIC_FLOAT32 || (p->bias.first.data && p->bias.first.col != 1) ||
           (result.col != 1 && !(p->writes_stack && result.row == 1));
}

static matmul_problem engines_problem(const segment_problem *p, int64_t segment,
                                      int64_t first_row) {
    const staged_product s = product_of(p, segment, first_row);
    epilogue e = p->accumulates ? add_to(s.c.data, s.c.row) : overwrite();
    e.bias = s.bias.data, e.finish = p->finish;
    e.saved = p->saved ? p->saved + first_row * s.c.row : NULL;
    return (matmul_problem){
        s.m,      s.n,     s.k, {s.a.data, s.a.row, s.a.col}, {s.b.data, s.b.row, s.b.col},
        s.c.data, s.c.row, e,   .arithmetic = p->arithmetic};
}

/* The segment's matrix of the stack, if that is one stretch of memory. */
static float_range matrix_range(const segment_problem *p, int64_t segment) {
    const strided_matrix x = moved(p->stack.first, p->dtype, segment * p->stack.step);
    const bool is_dense = (x.col == 1 && x.row == p->n) || (x.row == 1 && x.col == p->k);
    return (float_range){x.data, is_dense ? p->k * p->n : 0};
}

static int64_t blocks_of(const segment_plan *plan, int64_t segment, int64_t first_row) {
    const staged_product product = product_of(plan->problem, segment, first_row);
    return staged_block_count(&product, staged_block_size(&product, plan->most_work));
}

static void run_staged(const segment_plan *plan, int64_t task, orthic_context *worker) {
    int64_t low = 0; /* the last segment that starts at or before the task */
    for (int64_t high = plan->lone_count; high - low > 1;) {
        const int64_t middle = low + (high - low) / 2;
        *(plan->lone[middle].first_task <= task ? &low : &high) = middle;
    }
    const lone_segment *at = &plan->lone[low];
    const staged_product product = product_of(plan->problem, at->segment, at->first_row);
    staged_multiply_block(worker, &product, staged_block_size(&product, plan->most_work),
                          task - at->first_task);
}

static void run_task(void *argument, int64_t task, orthic_context *worker) {
    const segment_plan *plan = argument;
    if (task >= plan->lone_tasks) {
        matmul_work(&plan->list, (int)(task - plan->lone_tasks), worker);
    } else if (plan->is_staged) {
        run_staged(plan, task, worker);
    } else {
        const lone_segment *at = &plan->lone[task];
        matmul_problem product = engines_problem(plan->problem, at->segment, at->first_row);
        if (task + 1 < plan->lone_tasks)
            product.next = matrix_range(plan->problem, at[1].segment);
        matmul_alone(worker, &product);
    }
}

/* Multiply-adds, or what takes as long. Without rows, only a stack that is written has any. */
static double work_of(const segment_problem *p, int64_t segment) {
    const int64_t length = p->lengths[segment];
    const double elements = (double)(p->writes_stack ? p->k : max_i64(p->k, 1)) * (double)p->n;
    return length == 0 && !p->writes_stack ? 0 : (double)(length + STACK_ROWS) * elements;
}

static void multiply_together(orthic_context *context, const segment_problem *p, int64_t first,
                              int64_t end, int64_t row) {
    segment_plan plan = {p, segments_need_staging(p)};
    lay_out(&plan, context, p->count, &(arena){context->plan.data, 0});
    double total = 0;
    for (int64_t segment = first; segment < end; segment++)
        total += work_of(p, segment);
    orthic_context *threads = total < THREADED_MIN_WORK ? context->workers : context;
    const int tasks_per_thread = plan.is_staged ? TASKS_PER_THREAD / 4 : TASKS_PER_THREAD;
    plan.most_work = threads->threads == 1 ? total : total / tasks_per_thread / threads->threads;
    int64_t shared = 0;
    for (int64_t segment = first; segment < end; row += p->lengths[segment++]) {
        const double work = work_of(p, segment);
        if (work > plan.most_work && !plan.is_staged) {
            plan.shared[shared++] = engines_problem(p, segment, row);
        } else if (work > 0) {
            plan.lone[plan.lone_count++] = (lone_segment){segment, row, plan.lone_tasks};
            plan.lone_tasks += plan.is_staged ? blocks_of(&plan, segment, row) : 1;
        }
    }
    plan.list = matmul_plan_all(threads, plan.shared, shared);
    parallel_for(threads, plan.lone_tasks + (shared ? plan.list.context->threads : 0), run_task,
                 &plan);
}

/* Huge segments lose nothing at a barrier, which keeps the threads on the same weights. */
static bool are_all_huge(const segment_problem *p) {
    for (int64_t segment = 0; segment < p->count; segment++)
        if (work_of(p, segment) > 0 && work_of(p, segment) < ONE_BY_ONE_MIN_WORK)
            return false;
    return true;
}

void segments_multiply(orthic_context *context, const segment_problem *p) {
    if (p->strategy == ORTHIC_SEGMENTS_GROUPED ||
        (p->strategy == ORTHIC_SEGMENTS_BY_SHAPE && !are_all_huge(p)))
        multiply_together(context, p, 0, p->count, 0);
    else
        for (int64_t segment = 0, row = 0; segment < p->count; row += p->lengths[segment++])
            multiply_together(context, p, segment, segment + 1, row);
}
