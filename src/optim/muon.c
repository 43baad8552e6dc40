/* Muon and NorMuon. */
#include <math.h>

#include "optim/task.h"
#include "threads/parallel.h"

#define ROW_EPSILON 1e-8 /* NorMuon's own, not the group's */

static void momentum_span(void *argument, int64_t first, int64_t end) {
    const task *t = argument;
    t->kernels->momentum(t->staged[MOMENTUM] + first, t->staged[GRAD] + first, t->direction + first,
                         end - first, (float)t->options->mu,
                         t->u->gradient_scale * (float)(1 - t->options->dampening),
                         t->options->nesterov);
}

static void prepare(task *t) { parallel_spans(t->context, t->rows * t->cols, 1, momentum_span, t); }

static void squares_span(void *argument, int64_t first, int64_t end) {
    const task *t = argument;
    for (int64_t row = first; row < end; row++)
        t->spare[row] =
            t->kernels->dot(t->direction + row * t->cols, t->direction + row * t->cols, t->cols);
}

void normalize_rows(const task *t, int64_t count, const int32_t *places) {
    /* dion's variances of a split block carry the square of its share of the rate; so do these. */
    const double share = shape_factor(t->u, t->rows) / shape_factor(t->u, t->u->rows);
    const double beta = t->options->muon_beta2;
    double before = 0, after = 0;
    parallel_spans(t->context, count, t->cols, squares_span, (void *)t);
    for (int64_t row = 0; row < count; row++) {
        float *variance = t->staged[VARIANCE] + (places ? places[row] : row);
        const double squares = share * share * t->spare[row];
        *variance = (float)(beta * *variance + (1 - beta) * squares / (double)t->cols);
        const double factor = 1 / (sqrt((double)*variance) + ROW_EPSILON);
        before += squares, after += factor * factor * squares;
        t->spare[row] = (float)factor;
    }
    t->kernels->scale(t->spare, (float)(sqrt(before) / fmax(sqrt(after), ROW_EPSILON)), t->spare,
                      count);
}

static void descend_span(void *argument, int64_t first, int64_t end) {
    const task *t = argument;
    const float step = (float)(t->options->lr * shape_factor(t->u, t->rows)),
                decay = weight_decay_factor(t);
    const bool by_row = t->u->method->has_variance;
    for (int64_t row = first, rows = by_row ? 1 : end - first; row < end; row += rows)
        t->kernels->descend(t->staged[WEIGHT] + row * t->cols, t->direction + row * t->cols,
                            rows * t->cols, decay, by_row ? step * t->spare[row] : step,
                            t->options->cautious_wd);
}

static void apply(task *t) {
    if (t->u->method->has_variance)
        normalize_rows(t, t->rows, NULL);
    parallel_spans(t->context, t->rows, t->cols, descend_span, t);
}

const algorithm muon_algorithm = {
    .name = "muon",
    .kind = KIND_WHOLE,
    .phases = {[ORTHIC_PHASE_PREPARE] = {.run = prepare,
                                         .reads = BIT(GRAD),
                                         .changes = BIT(MOMENTUM)},
               [ORTHIC_PHASE_ORTHOGONALIZE] = {.run = orthogonalize_direction},
               [ORTHIC_PHASE_APPLY] = {.run = apply, .changes = BIT(WEIGHT)}},
};
const algorithm normuon_algorithm = {
    .name = "normuon",
    .kind = KIND_WHOLE,
    .has_variance = true,
    .phases = {[ORTHIC_PHASE_PREPARE] = {.run = prepare,
                                         .reads = BIT(GRAD),
                                         .changes = BIT(MOMENTUM)},
               [ORTHIC_PHASE_ORTHOGONALIZE] = {.run = orthogonalize_direction},
               [ORTHIC_PHASE_APPLY] = {.run = apply, .changes = BIT(WEIGHT) | BIT(VARIANCE)}},
};
