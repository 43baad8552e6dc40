#include "train/optimizers.h"

#include <stdio.h>

#include "base/random.h"
#include "linalg/arrays.h"
#include "linalg/newton_schulz.h"
#include "optim/step.h"

orthic_status optimizer_check(const run_settings *s, int ranks, orthic_error *error) {
    if (s->replicate_mesh_grad_sync && settings_algorithm(s) != ORTHIC_DION)
        return FAIL(error, ORTHIC_INVALID,
                    "replicate_mesh_grad_sync is true, but optimizer is %s; it needs dion",
                    setting_text(s, "optimizer").text);
    if (s->replicate_mesh_grad_sync && ranks > 1 && s->max_grad_norm > 0)
        return FAIL(error, ORTHIC_INVALID,
                    "max_grad_norm is set, but with replicate_mesh_grad_sync no rank has the whole "
                    "gradient to clip; turn one of them off");
    const orthic_optimizer_options options = optimizer_options_for(ROLE_MATRIX, s);
    orthic_parameter trial = orthic_parameter_defaults(&options);
    trial.weight = orthic_matrix(NULL, s->model_dim, s->model_dim);
    return orthic_parameter_shapes(&trial, error);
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

/* Gives `tensor`, which has the whole's shape, the memory and the shape of this rank's part. */
static void take_state(model_optimizer *o, const optimizer_request *r, const model_tensor *of,
                       ownership owner, const char *kind, orthic_tensor *tensor, arena *memory) {
    if (tensor_is_absent(tensor))
        return;
    tensor->dtype = r->settings->mixed_precision ? ORTHIC_BFLOAT16 : ORTHIC_FLOAT32;
    state_tensor state = {{.tensor = *tensor},
                          of->offset,
                          owner.owner,
                          owner.is_replicated,
                          strcmp(kind, "momentum") == 0};
    const int64_t count = state_part(&state, r->ranks->rank, r->ranks->count).count;
    state.whole.tensor.data = tensor->data = arena_take(memory, count, dtype_bytes(tensor->dtype));
    if (owner.owner == EVERY_RANK)
        *tensor = orthic_dense(tensor->data, tensor->dtype, 2, (int64_t[]){1, count});
    snprintf(state.whole.name, sizeof state.whole.name, "%s.%s", of->name, kind);
    if (o->state)
        o->state[o->state_count] = state;
    o->state_count++;
}

static orthic_parameter described(const model_optimizer *o, const model_tensor *t) {
    orthic_parameter p = orthic_parameter_defaults(&o->groups[t->role]);
    p.weight = orthic_matrix(NULL, t->rows, t->cols);
    orthic_parameter_shapes(&p, NULL);
    return p;
}

/* `ends` are those of the directions and the factors so far. */
static void add_tensor(model_optimizer *o, const optimizer_request *r, int64_t index, int64_t *ends,
                       arena *memory) {
    const model_tensor t = model_tensor_at(r->config, index);
    const ownership owner = r->owners[index];
    const int rank = r->ranks->rank;
    orthic_parameter p = described(o, &t);
    p.seed = random_key((uint64_t)r->settings->seed, RANDOM_PARAMETER, (uint64_t)index);
    take_state(o, r, &t, owner, "momentum", &p.momentum, memory);
    take_state(o, r, &t, owner,
               p.options->algorithm == ORTHIC_ADAMW ? "variance" : "variance_neuron", &p.variance,
               memory);
    take_state(o, r, &t, owner, "Q", &p.q, memory);
    int64_t offset = t.offset;
    if (owner.owner == EVERY_RANK) {
        const rank_part part = part_of(t.rows * t.cols, rank, r->ranks->count);
        p.weight = orthic_matrix(NULL, 1, part.count), offset += part.first,
        p.seed += (uint64_t)rank;
    }
    p.grad = p.weight;
    p.weight.data = element_at(r->weights, ORTHIC_FLOAT32, offset);
    p.grad.data = element_at(r->grads, ORTHIC_FLOAT32, offset);
    if (owner.is_replicated) {
        p.direction.data =
            element_at(o->arrays[OF_DIRECTIONS], ORTHIC_FLOAT32, ends[OF_DIRECTIONS]);
        p.factor.data = element_at(o->arrays[OF_FACTORS], ORTHIC_FLOAT32, ends[OF_FACTORS]);
        ends[OF_DIRECTIONS] += tensor_count(&p.direction),
            ends[OF_FACTORS] += tensor_count(&p.factor);
        append(&o->replicated, &p);
    }
    if (owner.owner == rank || owner.owner == EVERY_RANK)
        append(owner.is_replicated ? &o->orthogonalized : &o->owned, &p);
    if (owner.is_replicated || owner.owner == rank || owner.owner == EVERY_RANK)
        o->scratch_bytes = max_i64(o->scratch_bytes, optimizer_scratch_bytes(&p));
}

/* From the last tensor down. Moves `ends` down by the sizes of the directions and the factors. */
static void list_buckets(model_optimizer *o, const optimizer_request *r, int64_t *ends) {
    const rank_group *ranks = r->ranks;
    for (int64_t i = model_tensor_count(r->config) - 1; i >= 0 && ranks->count > 1; i--) {
        const model_tensor t = model_tensor_at(r->config, i);
        const ownership owner = r->owners[i];
        const orthic_parameter p = described(o, &t);
        const int64_t sizes[] = {t.rows * t.cols, tensor_count(&p.direction),
                                 tensor_count(&p.factor)};
        for (int rank = ranks->count - 1; owner.owner == EVERY_RANK && rank >= 0; rank--) {
            const rank_part part = part_of(sizes[OF_WEIGHTS], rank, ranks->count);
            buckets_add(o->buckets, ranks, t.offset + part.first, part.count, rank, false);
        }
        for (int kind = OF_DIRECTIONS; owner.is_replicated && kind < EXCHANGE_COUNT; kind++)
            buckets_add(&o->buckets[kind], ranks, ends[kind] -= sizes[kind], sizes[kind],
                        owner.owner, true);
        if (owner.owner != EVERY_RANK && !owner.is_replicated)
            buckets_add(o->buckets, ranks, t.offset, sizes[OF_WEIGHTS], owner.owner,
                        t.role == ROLE_MATRIX);
    }
}

static void lay_out_exchanges(model_optimizer *o, const optimizer_request *r, arena *memory) {
    int64_t ends[EXCHANGE_COUNT] = {0};
    exchange_lay_out(&o->messages, r->ranks, memory);
    list_buckets(o, r, ends); /* counts */
    for (int kind = 0; kind < EXCHANGE_COUNT; kind++) {
        o->buckets[kind] =
            (bucket_list){arena_take(memory, o->buckets[kind].count, sizeof(bucket))};
        ends[kind] = -ends[kind];
        o->arrays[kind] = kind == OF_WEIGHTS ? r->weights : arena_floats(memory, 1, ends[kind]);
    }
    list_buckets(o, r, ends);
}

void optimizer_lay_out(model_optimizer *o, const optimizer_request *r, arena *memory) {
    const run_settings *s = r->settings;
    const int64_t count = model_tensor_count(r->config);
    *o = (model_optimizer){.max_grad_norm = s->max_grad_norm, .grads = r->grads};
    o->newton_schulz = orthic_newton_schulz_defaults();
    o->newton_schulz.table =
        s->use_polar_express || s->use_gram_newton_schulz ? ORTHIC_POLAR_EXPRESS : ORTHIC_FIVE_STEP;
    o->newton_schulz.allows_bfloat16 = s->precision == PRECISION_BF16;
    for (tensor_role role = 0; role < ROLE_COUNT; role++) {
        o->groups[role] = optimizer_options_for(role, s);
        o->groups[role].newton_schulz = &o->newton_schulz;
        o->rates[role] = o->groups[role].lr;
    }
    const int64_t shared = s->replicate_mesh_grad_sync ? count : 0;
    o->owned.items = arena_take(memory, count, sizeof(orthic_parameter));
    o->replicated.items = arena_take(memory, shared, sizeof(orthic_parameter));
    o->orthogonalized.items = arena_take(memory, shared, sizeof(orthic_parameter));
    o->state = arena_take(memory, 2 * count, sizeof *o->state);
    lay_out_exchanges(o, r, memory);
    int64_t ends[EXCHANGE_COUNT] = {0};
    for (int64_t i = 0; i < count; i++)
        add_tensor(o, r, i, ends, memory);
}

orthic_status optimizer_prepare(orthic_context *context, model_optimizer *o, orthic_error *error) {
    /* The loss of whole runs has been checked only with bfloat16, not with integers. */
    o->newton_schulz.allows_bfloat16 &= newton_schulz_words(context) == WORDS_BFLOAT16;
    o->messages.kernels = kernels_of(context);
    TRY(exchange_reserve(&o->messages, o->buckets, EXCHANGE_COUNT, error));
    TRY(optimizer_reserve(context, o->owned.items, o->owned.count, error));
    TRY(optimizer_reserve(context, o->replicated.items, o->replicated.count, error));
    TRY(optimizer_reserve_phases(context, o->replicated.items, o->replicated.count, error));
    return optimizer_reserve_phases(context, o->orthogonalized.items, o->orthogonalized.count,
                                    error);
}

orthic_status optimizer_reset(orthic_context *context, model_optimizer *o, orthic_error *error) {
    const rank_group *ranks = o->messages.ranks;
    for (const state_tensor *state = o->state; state < o->state + o->state_count; state++)
        memset(state->whole.tensor.data, 0,
               (size_t)(state_part(state, ranks->rank, ranks->count).count *
                        dtype_bytes(state->whole.tensor.dtype)));
    const parameter_list lists[] = {o->owned, o->replicated};
    for (const parameter_list *list = lists; list < lists + COUNT_OF(lists); list++)
        for (const orthic_parameter *p = list->items; p < list->items + list->count; p++)
            if (!tensor_is_absent(&p->q))
                TRY(orthic_fill_normal(context, &p->q, p->seed, error));
    return ORTHIC_OK;
}

void optimizer_expect_gradients(model_optimizer *o) {
    reduce_scatter_begin(&o->messages, &o->buckets[OF_WEIGHTS], o->grads);
}

static void average_at_owners(orthic_context *context, model_optimizer *o, exchange_kind kind) {
    reduce_scatter_begin(&o->messages, &o->buckets[kind], o->arrays[kind]);
    reduce_scatter_finish(&o->messages);
    for (int64_t i = 0; i < o->orthogonalized.count; i++) {
        const orthic_parameter *p = &o->orthogonalized.items[i];
        const orthic_tensor *sum = kind == OF_DIRECTIONS ? &p->direction : &p->factor;
        array_scale(context, sum->data, 1 / (float)o->messages.ranks->count, sum->data,
                    tensor_count(sum));
    }
}

/* Each momentum follows its rank's gradient times the ranks, so their mean is the true one. Both
 * factors are linear in the momentum, and are averaged in its place. */
static orthic_status update_replicated(orthic_context *context, model_optimizer *o,
                                       orthic_error *error) {
    const parameter_list all = o->replicated, own = o->orthogonalized;
    if (all.count == 0)
        return ORTHIC_OK;
    TRY(orthic_optimizer_phase(context, ORTHIC_PHASE_PREPARE, all.items, all.count,
                               o->messages.ranks->count, error));
    average_at_owners(context, o, OF_DIRECTIONS);
    TRY(orthic_optimizer_phase(context, ORTHIC_PHASE_ORTHOGONALIZE, own.items, own.count, 1,
                               error));
    exchange_all_gather(&o->messages, &o->buckets[OF_DIRECTIONS], o->arrays[OF_DIRECTIONS]);
    TRY(orthic_optimizer_phase(context, ORTHIC_PHASE_PROJECT, all.items, all.count, 1, error));
    average_at_owners(context, o, OF_FACTORS);
    exchange_all_gather(&o->messages, &o->buckets[OF_FACTORS], o->arrays[OF_FACTORS]);
    return orthic_optimizer_phase(context, ORTHIC_PHASE_APPLY, all.items, all.count, 1, error);
}

/* After optimizer_prepare and with finite gradients, none of the library's calls here can fail. */
orthic_status optimizer_update(orthic_context *context, model_optimizer *o, int64_t updates,
                               double multiplier, double *grad_norm, orthic_error *error) {
    const rank_group *ranks = o->messages.ranks;
    for (int role = 0; role < ROLE_COUNT; role++)
        o->groups[role].lr = o->rates[role] * multiplier;
    for (int64_t i = 0; i < o->owned.count; i++)
        o->owned.items[i].step = updates;
    for (int64_t i = 0; i < o->replicated.count; i++)
        o->replicated.items[i].step = updates;
    reduce_scatter_finish(&o->messages);
    double summed, local;
    TRY(orthic_gradient_norm(context, o->owned.items, o->owned.count, &summed, error));
    TRY(orthic_gradient_norm(context, o->replicated.items, o->replicated.count, &local, error));
    double squares = summed * summed + ranks->count * local * local;
    ranks_all_reduce(ranks, &squares, 1);
    *grad_norm = sqrt(squares);
    if (!isfinite(*grad_norm))
        return ORTHIC_OK;
    TRY(optimizer_apply(context, o->owned.items, o->owned.count,
                        clip_factor(o->max_grad_norm, *grad_norm), error));
    exchange_all_gather(&o->messages, &o->buckets[OF_WEIGHTS], o->arrays[OF_WEIGHTS]);
    return update_replicated(context, o, error);
}
