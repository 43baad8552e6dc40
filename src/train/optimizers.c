#include "train/optimizers.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "model/tensors.h"

static orthic_optimizer_options group_options(tensor_role role, const run_settings *s) {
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

orthic_status optimizer_check(const run_settings *s, int ranks, orthic_error *error) {
    if (s->replicate_mesh_grad_sync && settings_algorithm(s) != ORTHIC_DION)
        return FAIL(error, ORTHIC_INVALID,
                    "replicate_mesh_grad_sync is true, but optimizer is %s; it needs dion",
                    setting_text(s, "optimizer").text);
    if (s->replicate_mesh_grad_sync && ranks > 1 && s->max_grad_norm > 0)
        return FAIL(error, ORTHIC_INVALID,
                    "max_grad_norm is set, but with replicate_mesh_grad_sync no rank has the whole "
                    "gradient to clip; turn one of them off");
    const orthic_optimizer_options options = group_options(ROLE_MATRIX, s);
    orthic_parameter trial = orthic_parameter_defaults(&options);
    trial.weight = orthic_matrix(NULL, s->model_dim, s->model_dim);
    return orthic_parameter_shapes(&trial, error);
}

/* With the shapes of its state, and without data. */
static orthic_parameter shaped_parameter(const orthic_optimizer_options *options,
                                         const model_tensor *t) {
    orthic_parameter p = orthic_parameter_defaults(options);
    p.weight = orthic_matrix(NULL, t->rows, t->cols);
    orthic_parameter_shapes(&p, NULL);
    return p;
}

orthic_status optimizer_list_tensors(const run_settings *s, const parameter_table *parameters,
                                     trained_tensors *tensors, orthic_error *error) {
    const int64_t count = parameters->tensor_count;
    *tensors = (trained_tensors){.items = calloc((size_t)count, sizeof(trained_tensor))};
    if (!tensors->items)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the list of tensors");
    for (int64_t i = 0; i < count; i++) {
        trained_tensor t = {.tensor = model_tensor_at(parameters, i), .index = i};
        if (!t.tensor.parameter->is_trainable)
            continue;
        const orthic_optimizer_options options = group_options(t.tensor.role, s);
        const orthic_parameter p = shaped_parameter(&options, &t.tensor);
        t.work = optimizer_work(&p);
        if (s->replicate_mesh_grad_sync && options.algorithm == ORTHIC_DION) {
            t.factor_sizes[DION_DIRECTION] = tensor_count(&p.direction);
            t.factor_sizes[DION_FACTOR] = tensor_count(&p.factor);
        }
        tensors->items[tensors->count++] = t;
    }
    return ORTHIC_OK;
}

rank_part state_part(const state_tensor *state, int rank, int ranks) {
    const int64_t count = tensor_count(&state->whole.tensor);
    if (state->owner == EVERY_RANK)
        return part_of(count, rank, ranks);
    return (rank_part){0, state->is_replicated || state->owner == rank ? count : 0};
}

static void append(parameter_list *list, const orthic_parameter *p) {
    if (list->items)
        list->items[list->count] = *p;
    list->count++;
}

/* Gives `tensor`, which has the whole state's shape, the memory and the shape of this rank's part.
 */
static void take_state(model_optimizer *o, const optimizer_request *r, const trained_tensor *of,
                       const char *kind, orthic_tensor *tensor, arena *memory) {
    if (tensor_is_absent(tensor))
        return;
    state_tensor state = {.whole = {.tensor = *tensor},
                          .offset = of->tensor.offset,
                          .owner = of->owner,
                          .is_replicated = of->is_replicated,
                          .is_momentum = strcmp(kind, "momentum") == 0};
    state.held = state_part(&state, r->rank, r->ranks);
    state.whole.tensor.data = tensor->data =
        arena_take(memory, state.held.count, dtype_bytes(tensor->dtype));
    if (of->owner == EVERY_RANK)
        *tensor = orthic_dense(tensor->data, tensor->dtype, 2, (int64_t[]){1, state.held.count});
    snprintf(state.whole.name, sizeof state.whole.name, "%s.%s", of->tensor.name, kind);
    if (o->state)
        o->state[o->state_count] = state;
    o->state_count++;
}

/* Adagrad's sums and the averages below stay float32: what a step adds is too small for bfloat16.
 */
static void add_sparse_table(model_optimizer *o, const optimizer_request *r,
                             const trained_tensor *t, arena *memory) {
    orthic_tensor sums = orthic_matrix(NULL, t->tensor.rows, 1);
    take_state(o, r, t, "sum", &sums, memory);
    if (t->owner == r->rank)
        o->sparse[o->sparse_count++] =
            (sparse_table){.rows = t->tensor.rows,
                           .cols = t->tensor.cols,
                           .weights = element_at(r->weights, ORTHIC_FLOAT32, t->tensor.offset),
                           .grads = element_at(r->grads, ORTHIC_FLOAT32, t->tensor.offset),
                           .touched = t->tensor.parameter->touched,
                           .sums = sums.data};
}

/* `part` is what this rank updates of the tensor, if anything. */
static void add_average(model_optimizer *o, const optimizer_request *r, const trained_tensor *t,
                        const orthic_tensor *part, arena *memory) {
    orthic_tensor average = orthic_matrix(NULL, t->tensor.rows, t->tensor.cols);
    take_state(o, r, t, "average", &average, memory);
    if (o->averaged && part)
        o->averaged[o->averaged_count++] = (averaged_weights){
            .weights = part->data, .average = average.data, .count = tensor_count(part)};
}

static void add_tensor(model_optimizer *o, const optimizer_request *r, const trained_tensor *t,
                       arena *memory) {
    orthic_parameter p = shaped_parameter(&o->groups[t->tensor.role], &t->tensor);
    p.seed = random_key((uint64_t)r->settings->seed, RANDOM_PARAMETER, (uint64_t)t->index);
    if (r->settings->mixed_precision)
        p.momentum.dtype = p.variance.dtype = p.q.dtype = ORTHIC_BFLOAT16;
    take_state(o, r, t, "momentum", &p.momentum, memory);
    take_state(o, r, t, p.options->algorithm == ORTHIC_ADAMW ? "variance" : "variance_neuron",
               &p.variance, memory);
    take_state(o, r, t, "Q", &p.q, memory);
    int64_t offset = t->tensor.offset;
    if (t->owner == EVERY_RANK) {
        const rank_part shard = part_of(t->tensor.rows * t->tensor.cols, r->rank, r->ranks);
        p.weight = orthic_matrix(NULL, 1, shard.count);
        p.seed += (uint64_t)r->rank;
        offset += shard.first;
    }
    p.grad = p.weight;
    p.weight.data = element_at(r->weights, ORTHIC_FLOAT32, offset);
    p.grad.data = element_at(r->grads, ORTHIC_FLOAT32, offset);
    if (t->is_replicated) {
        p.direction.data =
            element_at(r->directions, ORTHIC_FLOAT32, t->factor_offsets[DION_DIRECTION]);
        p.factor.data = element_at(r->factors, ORTHIC_FLOAT32, t->factor_offsets[DION_FACTOR]);
        append(&o->replicated, &p);
    }
    const bool is_owner = t->owner == r->rank || t->owner == EVERY_RANK;
    if (is_owner)
        append(t->is_replicated ? &o->orthogonalized : &o->owned, &p);
    if (is_owner || t->is_replicated)
        optimizer_scratch_add(&o->scratch, &p);
    if (r->settings->average_ratio > 0)
        add_average(o, r, t, is_owner || t->is_replicated ? &p.weight : NULL, memory);
}

void optimizer_lay_out(model_optimizer *o, const optimizer_request *r, arena *memory) {
    const run_settings *s = r->settings;
    const int64_t count = r->tensors->count;
    *o = (model_optimizer){.max_grad_norm = s->max_grad_norm, .sparse_epsilon = s->sparse_epsilon};
    o->newton_schulz = orthic_newton_schulz_defaults();
    o->newton_schulz.table =
        s->use_polar_express || s->use_gram_newton_schulz ? ORTHIC_POLAR_EXPRESS : ORTHIC_FIVE_STEP;
    o->precision = s->precision;
    for (tensor_role role = 0; role < ROLE_COUNT; role++) {
        o->groups[role] = group_options(role, s);
        o->groups[role].newton_schulz = &o->newton_schulz;
        o->rates[role] = o->groups[role].lr;
    }
    const int64_t shared = s->replicate_mesh_grad_sync ? count : 0;
    o->owned.items = arena_take(memory, count, sizeof(orthic_parameter));
    o->replicated.items = arena_take(memory, shared, sizeof(orthic_parameter));
    o->orthogonalized.items = arena_take(memory, shared, sizeof(orthic_parameter));
    const int64_t averages = s->average_ratio > 0 ? count : 0;
    o->averaged = arena_take(memory, averages, sizeof *o->averaged);
    o->state = arena_take(memory, 2 * count + averages, sizeof *o->state);
    for (const trained_tensor *t = r->tensors->items; t < r->tensors->items + count; t++)
        (t->tensor.parameter->is_sparse ? add_sparse_table : add_tensor)(o, r, t, memory);
}

orthic_status optimizer_prepare(orthic_context *context, model_optimizer *o, orthic_error *error) {
    /* bf16 rounds the iteration only where that too is in bfloat16. */
    o->newton_schulz.allows_bfloat16 =
        o->precision == PRECISION_INT16 || may_use_int8(o->precision) ||
        (o->precision == PRECISION_BF16 &&
         sixteen_bit_format(context, LEAST_16_BIT_SIDE) == FORMAT_BF16);
    o->newton_schulz.allows_int8 = may_use_int8(o->precision);
    TRY(optimizer_reserve(context, o->owned.items, o->owned.count, error));
    TRY(optimizer_reserve(context, o->replicated.items, o->replicated.count, error));
    TRY(optimizer_reserve_phases(context, o->replicated.items, o->replicated.count, error));
    return optimizer_reserve_phases(context, o->orthogonalized.items, o->orthogonalized.count,
                                    error);
}

orthic_status optimizer_reset(orthic_context *context, model_optimizer *o, orthic_error *error) {
    for (const state_tensor *state = o->state; state < o->state + o->state_count; state++)
        memset(state->whole.tensor.data, 0,
               (size_t)(state->held.count * dtype_bytes(state->whole.tensor.dtype)));
    const parameter_list lists[] = {o->owned, o->replicated};
    for (const parameter_list *list = lists; list < lists + COUNT_OF(lists); list++)
        for (const orthic_parameter *p = list->items; p < list->items + list->count; p++)
            if (!tensor_is_absent(&p->q))
                TRY(orthic_fill_normal(context, &p->q, p->seed, error));
    return ORTHIC_OK;
}

void optimizer_set_step(model_optimizer *o, int64_t updates, double lr_multiplier) {
    for (int role = 0; role < ROLE_COUNT; role++)
        o->groups[role].lr = o->rates[role] * lr_multiplier;
    for (int64_t i = 0; i < o->owned.count; i++)
        o->owned.items[i].step = updates;
    for (int64_t i = 0; i < o->replicated.count; i++)
        o->replicated.items[i].step = updates;
}
