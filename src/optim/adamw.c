#include <math.h>

#include "optim/algorithm.h"

enum { JOB_ELEMENTS = 1 << 16, WORK_PER_ELEMENT = 32 };

typedef struct {
    float *weight, *grad, *momentum, *variance;
} adamw_arrays;

static adamw_arrays lay_out(const orthic_parameter *p, const job *part, arena *memory) {
    adamw_arrays arrays;
    arrays.weight = slice_place(slice_of(&p->weight, part), memory);
    arrays.grad = slice_place(slice_of(&p->grad, part), memory);
    arrays.momentum = slice_place(slice_of(&p->momentum, part), memory);
    arrays.variance = slice_place(slice_of(&p->variance, part), memory);
    return arrays;
}

static int64_t job_count(const update *u) {
    return ceil_div(tensor_count(&u->parameter.weight), JOB_ELEMENTS);
}

static job job_at(const update *u, int64_t index) {
    job part = {.first = index * JOB_ELEMENTS, .rows = 1};
    part.cols = min_i64(JOB_ELEMENTS, tensor_count(&u->parameter.weight) - part.first);
    part.work = WORK_PER_ELEMENT * (double)part.cols;
    arena size = {0};
    lay_out(&u->parameter, &part, &size);
    part.scratch_bytes = size.used;
    return part;
}

static void run(const update *u, const job *part, orthic_context *context) {
    const orthic_parameter *p = &u->parameter;
    const orthic_optimizer_options *o = &u->options;
    const double t = (double)(p->step + 1);
    const adamw_constants constants = {
        .gradient_scale = u->gradient_scale,
        .beta1 = (float)o->beta1,
        .beta2 = (float)o->beta2,
        .epsilon = (float)o->epsilon,
        .decay = (float)(1 - o->lr * o->weight_decay),
        .step_size = (float)(o->lr / (1 - pow(o->beta1, t))),
        .correction = (float)(1 / sqrt(1 - pow(o->beta2, t))),
        .cautious = o->cautious_wd,
    };
    adamw_arrays a = lay_out(p, part, &(arena){context->scratch.data, 0});
    slice_load(context, slice_of(&p->weight, part), a.weight);
    slice_load(context, slice_of(&p->grad, part), a.grad);
    slice_load(context, slice_of(&p->momentum, part), a.momentum);
    slice_load(context, slice_of(&p->variance, part), a.variance);
    kernels_of(context)->adamw(a.weight, a.grad, a.momentum, a.variance, part->cols, &constants);
    slice_store(context, slice_of(&p->weight, part), a.weight);
    slice_store(context, slice_of(&p->momentum, part), a.momentum);
    slice_store(context, slice_of(&p->variance, part), a.variance);
}

const algorithm adamw_algorithm = {"adamw", false, true, job_count, job_at, run};
