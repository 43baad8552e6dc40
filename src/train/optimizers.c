#include "train/optimizers.h"

#include <stdio.h>

#include "base/random.h"
#include "optim/step.h"

static orthic_optimizer_options options_for(tensor_role role, const run_settings *s) {
    const orthic_algorithm chosen = settings_algorithm(s);
    const bool takes_all = chosen == ORTHIC_ADAMW || chosen == ORTHIC_LION;
    const orthic_algorithm scalar = s->scalar_opt == SCALAR_LION ? ORTHIC_LION : ORTHIC_ADAMW;
    orthic_optimizer_options o =
        orthic_optimizer_defaults(role == ROLE_MATRIX || takes_all ? chosen : scalar);
    o.lr = s->lr * (role == ROLE_EMBEDDING ? s->embedding_lr_scale
                    : role == ROLE_HEAD    ? s->head_lr_scale
                                           : 1);
    if (role == ROLE_HEAD && o.algorithm == ORTHIC_LION && !takes_all)
        o.lr /= sqrt((double)s->model_dim);
    o.weight_decay = role == ROLE_MATRIX ? s->weight_decay : 0;
    o.mu = s->mu, o.beta1 = s->beta1, o.beta2 = s->beta2, o.muon_beta2 = s->muon_beta2;
    o.fraction = s->ortho_fraction, o.rank_multiple_of = s->rank_multiple_of,
    o.epsilon = s->epsilon;
    o.nesterov = s->nesterov && (o.algorithm == ORTHIC_MUON || o.algorithm == ORTHIC_NORMUON);
    o.cautious_wd = s->cautious_wd;
    if (o.algorithm != ORTHIC_DION)
        o.adjust_lr = (orthic_adjust_lr)s->adjust_lr;
    return o;
}

orthic_status optimizer_check(const run_settings *s, orthic_error *error) {
    if (s->replicate_mesh_grad_sync && settings_algorithm(s) != ORTHIC_DION)
        return FAIL(error, ORTHIC_INVALID,
                    "replicate_mesh_grad_sync is true, but optimizer is %s; it needs dion",
                    setting_text(s, "optimizer").text);
    const orthic_optimizer_options options = options_for(ROLE_MATRIX, s);
    orthic_parameter trial = orthic_parameter_defaults(&options);
    trial.weight = orthic_matrix(NULL, s->model_dim, s->model_dim);
    return orthic_parameter_shapes(&trial, error);
}

static void take_state(model_optimizer *optimizer, const model_tensor *of, const char *kind,
                       orthic_dtype dtype, orthic_tensor *tensor, arena *memory) {
    if (tensor_is_absent(tensor))
        return;
    tensor->dtype = dtype,
    tensor->data = arena_take(memory, tensor_count(tensor), dtype_bytes(dtype));
    named_tensor state = {.tensor = *tensor};
    snprintf(state.name, sizeof state.name, "%s.%s", of->name, kind);
    if (optimizer->state)
        optimizer->state[optimizer->state_count] = state;
    optimizer->state_count++;
}

void optimizer_lay_out(model_optimizer *optimizer, const run_settings *s,
                       const model_config *config, float *weights, float *grads, arena *memory) {
    *optimizer =
        (model_optimizer){.count = model_tensor_count(config), .max_grad_norm = s->max_grad_norm};
    optimizer->newton_schulz = orthic_newton_schulz_defaults();
    optimizer->newton_schulz.table =
        s->use_polar_express || s->use_gram_newton_schulz ? ORTHIC_POLAR_EXPRESS : ORTHIC_FIVE_STEP;
    for (tensor_role role = 0; role < ROLE_COUNT; role++) {
        optimizer->groups[role] = options_for(role, s);
        optimizer->groups[role].newton_schulz = &optimizer->newton_schulz;
        optimizer->rates[role] = optimizer->groups[role].lr;
    }
    const orthic_dtype dtype = s->mixed_precision ? ORTHIC_BFLOAT16 : ORTHIC_FLOAT32;
    optimizer->parameters = arena_take(memory, optimizer->count, sizeof(orthic_parameter));
    optimizer->state = arena_take(memory, 2 * optimizer->count, sizeof(named_tensor));
    for (int64_t i = 0; i < optimizer->count; i++) {
        const model_tensor tensor = model_tensor_at(config, i);
        orthic_parameter p = orthic_parameter_defaults(&optimizer->groups[tensor.role]);
        p.weight =
            orthic_matrix(weights ? weights + tensor.offset : NULL, tensor.rows, tensor.cols);
        p.grad = orthic_matrix(grads ? grads + tensor.offset : NULL, tensor.rows, tensor.cols);
        p.seed = random_key((uint64_t)s->seed, RANDOM_PARAMETER, (uint64_t)i);
        orthic_parameter_shapes(&p, NULL);
        take_state(optimizer, &tensor, "momentum", dtype, &p.momentum, memory);
        take_state(optimizer, &tensor,
                   p.options->algorithm == ORTHIC_ADAMW ? "variance" : "variance_neuron", dtype,
                   &p.variance, memory);
        take_state(optimizer, &tensor, "Q", dtype, &p.q, memory);
        optimizer->scratch_bytes = max_i64(optimizer->scratch_bytes, optimizer_scratch_bytes(&p));
        if (optimizer->parameters)
            optimizer->parameters[i] = p;
    }
}

orthic_status optimizer_reset(orthic_context *context, model_optimizer *optimizer,
                              orthic_error *error) {
    for (const named_tensor *state = optimizer->state;
         state < optimizer->state + optimizer->state_count; state++)
        memset(state->tensor.data, 0,
               (size_t)(tensor_count(&state->tensor) * dtype_bytes(state->tensor.dtype)));
    for (const orthic_parameter *p = optimizer->parameters;
         p < optimizer->parameters + optimizer->count; p++)
        if (!tensor_is_absent(&p->q))
            TRY(orthic_fill_normal(context, &p->q, p->seed, error));
    return ORTHIC_OK;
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
