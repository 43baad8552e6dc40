#include "train/optimizers.h"

#include <stdio.h>

#include "base/parallel.h"
#include "optim/step.h"

static void set_groups(model_optimizer *optimizer, const run_settings *s) {
    optimizer->newton_schulz = orthic_newton_schulz_defaults();
    optimizer->newton_schulz.table = s->use_polar_express ? ORTHIC_POLAR_EXPRESS : ORTHIC_FIVE_STEP;
    for (int role = 0; role < ROLE_COUNT; role++) {
        orthic_optimizer_options *group = &optimizer->groups[role];
        *group = orthic_optimizer_defaults(role == ROLE_MATRIX ? (orthic_algorithm)s->optimizer
                                                               : ORTHIC_ADAMW);
        group->adjust_lr = (orthic_adjust_lr)s->adjust_lr;
        group->weight_decay = role == ROLE_MATRIX ? s->weight_decay : 0;
        group->mu = s->mu, group->beta1 = s->beta1, group->beta2 = s->beta2;
        group->nesterov = role == ROLE_MATRIX && s->nesterov;
        group->newton_schulz = &optimizer->newton_schulz;
    }
    optimizer->rates[ROLE_MATRIX] = s->lr;
    optimizer->rates[ROLE_EMBEDDING] = s->lr * s->embedding_lr_scale;
    optimizer->rates[ROLE_HEAD] = s->lr * s->head_lr_scale;
    optimizer->max_grad_norm = s->max_grad_norm;
}

static orthic_tensor take_state(model_optimizer *optimizer, const model_tensor *of,
                                const char *kind, arena *memory) {
    named_tensor state = {
        .tensor = orthic_matrix(arena_floats(memory, of->rows, of->cols), of->rows, of->cols)};
    snprintf(state.name, sizeof state.name, "%s.%s", of->name, kind);
    if (optimizer->state)
        optimizer->state[optimizer->state_count] = state;
    optimizer->state_count++;
    return state.tensor;
}

void optimizer_lay_out(model_optimizer *optimizer, const run_settings *settings,
                       const model_config *config, float *weights, float *grads, arena *memory) {
    *optimizer = (model_optimizer){.count = model_tensor_count(config)};
    set_groups(optimizer, settings);
    optimizer->parameters = arena_take(memory, optimizer->count, sizeof(orthic_parameter));
    optimizer->state = arena_take(memory, 2 * optimizer->count, sizeof(named_tensor));
    for (int64_t i = 0; i < optimizer->count; i++) {
        const model_tensor tensor = model_tensor_at(config, i);
        orthic_parameter p = orthic_parameter_defaults(&optimizer->groups[tensor.role]);
        p.momentum = take_state(optimizer, &tensor, "momentum", memory);
        if (p.options->algorithm == ORTHIC_ADAMW)
            p.variance = take_state(optimizer, &tensor, "variance", memory);
        optimizer->scratch_bytes =
            max_i64(optimizer->scratch_bytes,
                    optimizer_scratch_bytes(p.options->algorithm, tensor.rows, tensor.cols));
        if (!optimizer->parameters)
            continue;
        p.weight = orthic_matrix(weights + tensor.offset, tensor.rows, tensor.cols);
        p.grad = orthic_matrix(grads + tensor.offset, tensor.rows, tensor.cols);
        optimizer->parameters[i] = p;
    }
}

static void clear_tensor(void *argument, int64_t index, orthic_context *worker) {
    (void)worker;
    const orthic_tensor *tensor = &((const named_tensor *)argument)[index].tensor;
    memset(tensor->data, 0, (size_t)(tensor_count(tensor) * dtype_bytes(tensor->dtype)));
}

void optimizer_reset(orthic_context *context, model_optimizer *optimizer) {
    parallel_for(context, optimizer->state_count, clear_tensor, optimizer->state);
}

orthic_status optimizer_update(orthic_context *context, model_optimizer *optimizer, int64_t updates,
                               double multiplier, double *grad_norm, orthic_error *error) {
    for (int role = 0; role < ROLE_COUNT; role++)
        optimizer->groups[role].lr = optimizer->rates[role] * multiplier;
    for (int64_t i = 0; i < optimizer->count; i++)
        optimizer->parameters[i].step = updates;
    return orthic_optimizer_step(context, optimizer->parameters, optimizer->count,
                                 optimizer->max_grad_norm, grad_norm, error);
}
