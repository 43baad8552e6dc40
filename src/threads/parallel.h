/* Parallel loops. Tasks run in the library's floating-point mode. */
#pragma once

#include "threads/context.h"

typedef void task_function(void *argument, int64_t task, orthic_context *worker);

/* Runs tasks 0 .. count - 1. Each thread starts on its own range, which tends to be the data
 * that it touched last, and then helps with the others. */
void parallel_for(orthic_context *context, int64_t count, task_function *task, void *argument);

/* The same, but tasks start in order: for lists sorted from the largest task to the smallest. */
void parallel_for_in_order(orthic_context *context, int64_t count, task_function *task,
                           void *argument);

/* Covers rows 0 .. rows - 1 with spans [first, end). `row_cost` is about the elements that a row
 * touches; little work stays on the calling thread. The spans depend on the sizes alone. */
typedef void span_function(void *argument, int64_t first, int64_t end);
void parallel_spans(orthic_context *context, int64_t rows, int64_t row_cost, span_function *span,
                    void *argument);

/* As parallel_spans, adding the results in an order that depends on the sizes alone. */
typedef double span_sum_function(void *argument, int64_t first, int64_t end);
double parallel_sum(orthic_context *context, int64_t rows, int64_t row_cost,
                    span_sum_function *span, void *argument);

/* Interleaves the pages of new memory over the domains, and so over the NUMA nodes, before one
 * thread fills it. For what all threads read, such as weights. The contents are then undefined. */
void parallel_first_touch(orthic_context *context, void *memory, int64_t bytes);

enum { SPAN_ELEMENTS = 16384 };

/* The context for work on `count` elements: one worker if they fit into one span. */
static inline orthic_context *context_for_elements(orthic_context *context, int64_t count) {
    return count <= SPAN_ELEMENTS ? context->workers : context;
}
