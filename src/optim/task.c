#include "optim/task.h"

#include "base/random.h"
#include "linalg/arrays.h"
#include "linalg/qr.h"

static tensor_slice slice_of(const update *u, const job *part, staged_id id) {
    const orthic_parameter *p = &u->parameter;
    const orthic_tensor *tensors[] = {&p->weight, &p->grad, &p->momentum, &p->variance, &p->q};
    if (id == BASIS)
        return (tensor_slice){.tensor = &p->q, .first = 0, .count = tensor_count(&p->q)};
    if (id == VARIANCE && u->method->kind != KIND_ELEMENTWISE)
        return (tensor_slice){
            .tensor = &p->variance, .first = part->first / part->cols, .count = part->rows};
    return (tensor_slice){
        .tensor = tensors[id], .first = part->first, .count = part->rows * part->cols};
}

/* What the phases read and change, together. */
static phase_step needs_of(const update *u, phase_range phases) {
    phase_step all = {0};
    for (unsigned phase = phases.first; phase <= phases.last; phase++) {
        all.changes |= u->method->phases[phase].changes;
        all.reads |= u->method->phases[phase].reads | all.changes;
    }
    return all;
}

static void lay_out_directions(task *t, const job *part, phase_range phases, arena *memory) {
    const update *u = t->u;
    const orthic_parameter *p = &u->parameter;
    const bool low_rank = u->method->kind == KIND_LOW_RANK;
    const matrix_shape shape = direction_shape(u, part->rows, part->cols);
    if (!low_rank && (is_whole_update(phases) || phases.first == ORTHIC_PHASE_ORTHOGONALIZE))
        t->newton_schulz = newton_schulz_lay_out(memory, shape.rows, shape.cols);
    t->spare = arena_floats(memory, 1,
                            low_rank ? qr_scratch_floats(u->rank) + p->q.shape[0] * u->rank
                                     : 2 * max_i64(part->rows, part->cols));
    t->keeps_direction = !is_whole_update(phases);
    if (t->keeps_direction) {
        const int64_t index =
            u->method->kind == KIND_SELECTING ? part->first / (part->rows * part->cols) : 0;
        const int64_t first =
            u->method->kind == KIND_WHOLE ? part->first : index * shape.rows * shape.cols;
        t->direction = first ? (float *)p->direction.data + first : p->direction.data;
        t->factor = p->factor.data;
        t->selected = p->selected ? p->selected + index * p->selected_count : NULL;
    } else {
        t->direction = low_rank ? arena_floats(memory, shape.rows, shape.cols) : t->newton_schulz.x;
        t->factor = arena_floats(memory, low_rank ? p->q.shape[0] : 0, u->rank);
        t->selected = arena_take(memory, p->selected_count, sizeof(int32_t));
    }
}

static task lay_out(const update *u, const job *part, phase_range phases, arena *memory) {
    task t = {.u = u, .options = &u->options, .rows = part->rows, .cols = part->cols};
    for (staged_id id = 0; id < STAGED_COUNT; id++)
        if (needs_of(u, phases).reads & BIT(id))
            t.staged[id] = slice_place(slice_of(u, part, id), memory);
    if (u->method->kind != KIND_ELEMENTWISE)
        lay_out_directions(&t, part, phases, memory);
    return t;
}

int64_t task_scratch_bytes(const update *u, const job *part, phase_range phases) {
    arena size = {0};
    lay_out(u, part, phases, &size);
    return size.used;
}

void task_run(const update *u, const job *part, phase_range phases, orthic_context *context) {
    const phase_step needs = needs_of(u, phases);
    task t = lay_out(u, part, phases, &(arena){.base = context->scratch.data});
    t.context = context, t.kernels = kernels_of(context);
    for (staged_id id = 0; id < STAGED_COUNT; id++)
        if (needs.reads & BIT(id))
            slice_load(context, slice_of(u, part, id), t.staged[id]);
    for (unsigned phase = phases.first; phase <= phases.last; phase++)
        if (u->method->phases[phase].run)
            u->method->phases[phase].run(&t);
    const uint64_t key =
        random_key(u->parameter.seed, RANDOM_ROUNDING, (uint64_t)u->parameter.step);
    for (staged_id id = 0; id < STAGED_COUNT; id++)
        if (needs.changes & BIT(id))
            slice_store_stochastically(context, slice_of(u, part, id), t.staged[id],
                                       random_bits(key, id * PHASE_COUNT + phases.last));
}

void orthogonalize_direction(task *t) {
    float *result = newton_schulz(t->context, &t->u->recipe, t->direction, &t->newton_schulz);
    if (t->keeps_direction)
        array_scale(t->context, t->direction, 1, result,
                    t->newton_schulz.rows * t->newton_schulz.cols);
    else
        t->direction = result;
}
