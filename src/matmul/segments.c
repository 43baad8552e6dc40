/* A segment with a small part of the work runs on one thread, which also fetches the next one's
 * matrix; a task has a few such if they are tiny. The larger ones go to the engine as a list, whose
 * lanes are the last tasks. */
#include "matmul/segments.h"

#include <math.h>

#include "matmul/matmul.h"
#include "matmul/packed.h"
#include "matmul/partition.h"
#include "threads/parallel.h"

enum {
    TASKS_PER_THREAD = 16,     /* no task has more than this part of a thread's work */
    LEAST_TASK_WORK = 1 << 18, /* unless that is more than such a part */
    STACK_ROWS = 8,            /* moving a matrix of the stack costs as much as so many rows */
};
#define ONE_BY_ONE_MIN_WORK 1e9

typedef struct {
    int64_t segment, first_row;
} lone_segment;

typedef struct {
    const segment_problem *problem;
    lone_segment *lone;
    int64_t *task_starts; /* in `lone`, and then its end */
    int64_t lone_count, lone_tasks;
    matmul_problem *shared;
    work_list list;
} segment_plan;

static void lay_out(segment_plan *plan, const orthic_context *context, int64_t count,
                    arena *memory) {
    plan->lone = arena_take(memory, count, sizeof *plan->lone);
    plan->task_starts = arena_take(memory, count + 1, sizeof *plan->task_starts);
    plan->shared = arena_take(memory, min_i64(count, (int64_t)TASKS_PER_THREAD * context->threads),
                              sizeof *plan->shared);
}

orthic_status segments_reserve(orthic_context *context, int64_t count, orthic_error *error) {
    arena size = {0};
    lay_out(&(segment_plan){0}, context, count, &size);
    return scratch_reserve(&context->plan, size.used, error);
}

/* The engine writes rows, so a stack of columns gets the transposed product. */
static bool is_flipped(const segment_problem *p) { return p->stack.row == 1 && p->stack.col != 1; }

/* What the products of all segments have in common. */
static matmul_problem product_template(const segment_problem *p) {
    if (!p->writes_stack)
        return (matmul_problem){.n = p->n,
                                .k = p->k,
                                .a = p->left,
                                .b = p->stack,
                                .c = p->right,
                                .bias = p->bias,
                                .arithmetic = p->arithmetic};
    const bool flips = is_flipped(p);
    return (matmul_problem){.m = flips ? p->n : p->k,
                            .n = flips ? p->k : p->n,
                            .a = transposed(flips ? p->right : p->left),
                            .b = flips ? p->left : p->right,
                            .c = flips ? transposed(p->stack) : p->stack,
                            .epilogue = p->epilogue,
                            .b_gain = p->right_gain,
                            .b_bias = p->right_bias,
                            .arithmetic = p->arithmetic};
}

static void *member_data(const matrix *batch, int64_t index) {
    return element_at(batch->data, batch->dtype, index * batch->step);
}

/* Turns the template, or another segment's product, into this one's. */
static void aim_at_segment(const orthic_context *context, const segment_problem *p, int64_t segment,
                           int64_t row, matmul_problem *product) {
    void *left = matrix_element(&p->left, row, 0), *right = matrix_element(&p->right, row, 0);
    if (p->writes_stack) {
        void *own = member_data(&p->stack, segment);
        product->k = p->lengths[segment], product->c.data = own;
        product->a.data = is_flipped(p) ? right : left,
        product->b.data = is_flipped(p) ? left : right;
        if (p->epilogue.addend)
            product->epilogue.addend = own, product->epilogue.addend_stride = product->c.row;
        return;
    }
    product->m = p->lengths[segment], product->a.data = left, product->c.data = right;
    product->b = batch_member(p->stack, segment);
    product->bias.data = member_data(&p->bias, segment);
    product->epilogue = epilogue_of_group(p->epilogue, &p->right, segment, row);
    if (p->packed_stack.data) {
        const matrix packed = batch_member(p->packed_stack, segment);
        product->b = prefer_packed(context, product, &packed);
    }
}

/* The segment's matrix of the stack, if what will be read of it is one range of float32. */
static float_range matrix_range(const segment_problem *p, int64_t segment) {
    const matrix *x = &p->stack, *packed = &p->packed_stack;
    if (x->dtype != ORTHIC_FLOAT32)
        return (float_range){0};
    if (packed->data && packed->layout.is_required)
        return (float_range){.start = member_data(packed, segment), .count = packed->step};
    const bool is_dense = (x->col == 1 && x->row == p->n) || (x->row == 1 && x->col == p->k);
    if (!is_dense || (packed->data && p->lengths[segment] > ROWS_WORTH_PACKING))
        return (float_range){0};
    return (float_range){.start = member_data(x, segment), .count = p->k * p->n};
}

static void run_task(void *argument, int64_t task, orthic_context *worker) {
    const segment_plan *plan = argument;
    if (task >= plan->lone_tasks) {
        matmul_work(&plan->list, (int)(task - plan->lone_tasks), worker);
        return;
    }
    matmul_problem product = product_template(plan->problem);
    for (int64_t i = plan->task_starts[task]; i < plan->task_starts[task + 1]; i++) {
        const lone_segment *at = &plan->lone[i];
        aim_at_segment(worker, plan->problem, at->segment, at->first_row, &product);
        product.next = i + 1 < plan->lone_count ? matrix_range(plan->problem, at[1].segment)
                                                : (float_range){0};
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
    segment_plan plan = {.problem = p};
    lay_out(&plan, context, p->count, &(arena){.base = context->plan.data});
    double total = 0;
    for (int64_t segment = first; segment < end; segment++)
        total += work_of(p, segment);
    orthic_context *threads = total < THREADED_MIN_WORK ? context->workers : context;
    const double most_work =
        threads->threads == 1 ? total : total / TASKS_PER_THREAD / threads->threads;
    int64_t shared = 0;
    double task_work = INFINITY;
    for (int64_t segment = first; segment < end; row += p->lengths[segment++]) {
        const double work = work_of(p, segment);
        if (work > most_work) {
            plan.shared[shared] = product_template(p);
            aim_at_segment(context, p, segment, row, &plan.shared[shared++]);
        } else if (work > 0) {
            if (task_work + work > most_work || task_work >= LEAST_TASK_WORK)
                plan.task_starts[plan.lone_tasks++] = plan.lone_count, task_work = 0;
            plan.lone[plan.lone_count++] = (lone_segment){.segment = segment, .first_row = row};
            task_work += work;
        }
    }
    plan.task_starts[plan.lone_tasks] = plan.lone_count;
    plan.list = partition_all(threads, plan.shared, shared);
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
