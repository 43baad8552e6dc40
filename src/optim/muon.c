#include <math.h>

#include "base/parallel.h"
#include "optim/algorithm.h"

typedef struct {
    const kernel_table *kernels;
    const update *u;
    float *weight, *grad, *momentum;
    newton_schulz_buffers buffers;
    const float *direction;
    float decay, step;
} muon_matrix;

static muon_matrix lay_out(const update *u, const job *part, arena *memory) {
    muon_matrix matrix = {.u = u};
    matrix.weight = slice_place(slice_of(&u->parameter.weight, part), memory);
    matrix.grad = slice_place(slice_of(&u->parameter.grad, part), memory);
    matrix.momentum = slice_place(slice_of(&u->parameter.momentum, part), memory);
    matrix.buffers = newton_schulz_lay_out(memory, part->rows, part->cols);
    return matrix;
}

static job job_at(const update *u, int64_t index) {
    const orthic_tensor *weight = &u->parameter.weight;
    job part = {.rows = weight->shape[weight->rank - 2], .cols = weight->shape[weight->rank - 1]};
    part.first = index * part.rows * part.cols;
    part.work = newton_schulz_work(&u->recipe, part.rows, part.cols);
    arena size = {0};
    lay_out(u, &part, &size);
    part.scratch_bytes = size.used;
    return part;
}

static int64_t job_count(const update *u) {
    const orthic_tensor *weight = &u->parameter.weight;
    int64_t count = tensor_count(weight);
    return count ? count / (weight->shape[weight->rank - 2] * weight->shape[weight->rank - 1]) : 0;
}

static double shape_factor(orthic_adjust_lr adjust, int64_t rows, int64_t cols) {
    if (adjust == ORTHIC_ADJUST_SPECTRAL_NORM)
        return sqrt((double)rows / (double)cols);
    return adjust == ORTHIC_ADJUST_RMS_NORM ? 0.2 * sqrt((double)max_i64(rows, cols)) : 1;
}

static void momentum_span(void *argument, int64_t first, int64_t end) {
    const muon_matrix *m = argument;
    m->kernels->momentum(m->momentum + first, m->grad + first, m->buffers.x + first, end - first,
                         (float)m->u->options.mu, m->u->gradient_scale, m->u->options.nesterov);
}

static void descend_span(void *argument, int64_t first, int64_t end) {
    const muon_matrix *m = argument;
    m->kernels->descend(m->weight + first, m->direction + first, end - first, m->decay, m->step,
                        m->u->options.cautious_wd);
}

static void run(const update *u, const job *part, orthic_context *context) {
    const orthic_parameter *p = &u->parameter;
    const int64_t count = part->rows * part->cols;
    muon_matrix m = lay_out(u, part, &(arena){context->scratch.data, 0});
    m.kernels = kernels_of(context);
    m.decay = (float)(1 - u->options.lr * u->options.weight_decay);
    m.step = (float)(u->options.lr * shape_factor(u->options.adjust_lr, part->rows, part->cols));

    slice_load(context, slice_of(&p->grad, part), m.grad);
    slice_load(context, slice_of(&p->momentum, part), m.momentum);
    parallel_spans(context, count, 1, momentum_span, &m);
    slice_store(context, slice_of(&p->momentum, part), m.momentum);

    m.direction = newton_schulz(context, &u->recipe, m.buffers.x, &m.buffers);

    slice_load(context, slice_of(&p->weight, part), m.weight);
    parallel_spans(context, count, 1, descend_span, &m);
    slice_store(context, slice_of(&p->weight, part), m.weight);
}

const algorithm muon_algorithm = {"muon", true, false, job_count, job_at, run};
