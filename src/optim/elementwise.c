/* AdamW and Lion. Their jobs are small enough for one thread. */
#include <math.h>

#include "optim/algorithm.h"

static elementwise_constants constants_of(const task *t) {
    const orthic_optimizer_options *o = t->options;
    return (elementwise_constants){
        .gradient_scale = t->u->gradient_scale,
        .beta1 = (float)o->beta1,
        .beta2 = (float)o->beta2,
        .rest1 = (float)(1 - o->beta1),
        .rest2 = (float)(1 - o->beta2),
        .decay = weight_decay_factor(t),
        .step_size = (float)o->lr,
        .cautious = o->cautious_wd,
    };
}

static void adamw(task *t) {
    const orthic_optimizer_options *o = t->options;
    const double step = (double)(t->u->parameter.step + 1), root = sqrt(1 - pow(o->beta2, step));
    elementwise_constants constants = constants_of(t);
    constants.step_size = (float)(o->lr * root / (1 - pow(o->beta1, step)));
    constants.epsilon = (float)(o->epsilon * root);
    constants.least_variance =
        t->u->parameter.variance.dtype == ORTHIC_FLOAT16 ? 0x1p-14f : 0x1p-110f;
    if (o->beta1 * o->beta1 < o->beta2) /* by Cauchy and Schwarz */
        constants.mean_bound =
            (float)(sqrt((1 - o->beta2) * (1 - o->beta1 * o->beta1 / o->beta2)) / (1 - o->beta1));
    t->kernels->adamw(t->staged[WEIGHT], t->staged[GRAD], t->staged[MOMENTUM], t->staged[VARIANCE],
                      t->cols, &constants);
}

static void lion(task *t) {
    const elementwise_constants constants = constants_of(t);
    t->kernels->lion(t->staged[WEIGHT], t->staged[GRAD], t->staged[MOMENTUM], t->cols, &constants);
}

const algorithm adamw_algorithm = {
    .name = "adamw",
    .kind = KIND_ELEMENTWISE,
    .has_variance = true,
    .phases = {[ORTHIC_PHASE_PREPARE] = {.run = adamw,
                                         .reads = BIT(GRAD),
                                         .changes = BIT(WEIGHT) | BIT(MOMENTUM) | BIT(VARIANCE)}},
};
const algorithm lion_algorithm = {
    .name = "lion",
    .kind = KIND_ELEMENTWISE,
    .phases = {[ORTHIC_PHASE_PREPARE] = {.run = lion,
                                         .reads = BIT(GRAD),
                                         .changes = BIT(WEIGHT) | BIT(MOMENTUM)}},
};
