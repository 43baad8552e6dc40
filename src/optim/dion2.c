/* Dion2 and NorDion2: only the slices with the most momentum are orthogonalized and applied. */
#include "base/select.h"
#include "optim/task.h"
#include "threads/parallel.h"

enum { COLUMN_BLOCK = 512 };

static void accumulate_rows(void *argument, int64_t first, int64_t end) {
    const task *t = argument;
    for (int64_t row = first; row < end; row++)
        t->spare[row] = t->kernels->accumulate(t->staged[MOMENTUM] + row * t->cols,
                                               t->staged[GRAD] + row * t->cols, t->cols,
                                               t->u->gradient_scale, NULL);
}

static void accumulate_columns(void *argument, int64_t first_block, int64_t end_block) {
    const task *t = argument;
    const int64_t first = first_block * COLUMN_BLOCK,
                  count = min_i64(end_block * COLUMN_BLOCK, t->cols) - first;
    memset(t->spare + first, 0, (size_t)count * sizeof(float));
    for (int64_t at = first; at < t->rows * t->cols; at += t->cols)
        t->kernels->accumulate(t->staged[MOMENTUM] + at, t->staged[GRAD] + at, count,
                               t->u->gradient_scale, t->spare + first);
}

/* Copies the selection into the direction's rows, and lets it decay in the momentum. */
static void take_span(void *argument, int64_t first, int64_t end) {
    const task *t = argument;
    const int64_t count = t->u->parameter.selected_count;
    const float decay = (float)t->options->mu;
    for (int64_t row = first; row < end; row++) {
        if (along_rows(t->u)) {
            float *momentum = t->staged[MOMENTUM] + t->selected[row] * t->cols;
            memcpy(t->direction + row * t->cols, momentum, (size_t)t->cols * sizeof(float));
            t->kernels->scale(momentum, decay, momentum, t->cols);
            continue;
        }
        float *momentum = t->staged[MOMENTUM] + row * t->cols,
              *direction = t->direction + row * count;
        for (int64_t i = 0; i < count; i++)
            momentum[t->selected[i]] = decay * (direction[i] = momentum[t->selected[i]]);
    }
}

static void prepare(task *t) {
    const int64_t slices = along_rows(t->u) ? t->rows : t->cols;
    if (along_rows(t->u))
        parallel_spans(t->context, t->rows, t->cols, accumulate_rows, t);
    else
        parallel_spans(t->context, ceil_div(t->cols, COLUMN_BLOCK), t->rows * COLUMN_BLOCK,
                       accumulate_columns, t);
    select_largest(t->spare, slices, t->u->parameter.selected_count, t->spare + slices,
                   t->selected);
    const matrix_shape shape = direction_shape(t->u, t->rows, t->cols);
    parallel_spans(t->context, shape.rows, t->cols, take_span, t);
}

static void descend_span(void *argument, int64_t first, int64_t end) {
    const task *t = argument;
    const int64_t count = t->u->parameter.selected_count;
    const float step = (float)(t->options->lr * shape_factor(t->u, t->rows)),
                decay = weight_decay_factor(t);
    int64_t next = 0; /* among the selected rows, which are in order */
    while (next < count && t->selected[next] < first)
        next++;
    for (int64_t row = first; row < end; row++) {
        float *weight = t->staged[WEIGHT] + row * t->cols;
        if (along_rows(t->u) && next < count && t->selected[next] == row) {
            t->kernels->descend(weight, t->direction + next * t->cols, t->cols, decay,
                                t->u->method->has_variance ? step * t->spare[next] : step, false);
            next++;
        } else if (decay != 1) {
            t->kernels->scale(weight, decay, weight, t->cols);
        }
        for (int64_t i = 0; !along_rows(t->u) && i < count; i++)
            weight[t->selected[i]] -= step * t->direction[row * count + i];
    }
}

static void apply(task *t) {
    if (t->u->method->has_variance)
        normalize_rows(t, t->u->parameter.selected_count, t->selected);
    parallel_spans(t->context, t->rows, t->cols, descend_span, t);
}

const algorithm dion2_algorithm = {
    .name = "dion2",
    .kind = KIND_SELECTING,
    .phases = {[ORTHIC_PHASE_PREPARE] = {.run = prepare,
                                         .reads = BIT(GRAD),
                                         .changes = BIT(MOMENTUM)},
               [ORTHIC_PHASE_ORTHOGONALIZE] = {.run = orthogonalize_direction},
               [ORTHIC_PHASE_APPLY] = {.run = apply, .changes = BIT(WEIGHT)}},
};
const algorithm nordion2_algorithm = {
    .name = "nordion2",
    .kind = KIND_SELECTING,
    .has_variance = true,
    .phases = {[ORTHIC_PHASE_PREPARE] = {.run = prepare,
                                         .reads = BIT(GRAD),
                                         .changes = BIT(MOMENTUM)},
               [ORTHIC_PHASE_ORTHOGONALIZE] = {.run = orthogonalize_direction},
               [ORTHIC_PHASE_APPLY] = {.run = apply, .changes = BIT(WEIGHT) | BIT(VARIANCE)}},
};
