/* The tensors that a parameter needs, and whether the caller's are those. */
#include <inttypes.h>

#include "base/tensor.h"
#include "optim/update.h"

static orthic_tensor shaped(int32_t rank, const int64_t *shape) {
    return orthic_dense(NULL, ORTHIC_FLOAT32, rank, shape);
}

static orthic_parameter with_shapes(const update *u) {
    orthic_parameter p = u->parameter;
    const algorithm_kind kind = u->method->kind;
    const matrix_shape direction = direction_shape(u, u->rows, u->cols);
    p.variance = p.q = p.direction = p.factor = (orthic_tensor){0};
    p.momentum = shaped(p.weight.rank, p.weight.shape);
    if (u->method->has_variance) {
        orthic_tensor rows = p.weight;
        for (int axis = u->options.flatten ? 1 : rows.rank - 1;
             kind != KIND_ELEMENTWISE && axis < rows.rank; axis++)
            rows.shape[axis] = 1;
        p.variance = shaped(rows.rank, rows.shape);
    }
    if (kind != KIND_ELEMENTWISE)
        p.direction = shaped(3, (int64_t[]){u->matrices, direction.rows, direction.cols});
    if (kind == KIND_LOW_RANK) {
        const int64_t other = along_rows(u) ? u->cols : u->rows;
        p.q = shaped(2, (int64_t[]){other, u->rank});
        p.factor = shaped(2, (int64_t[]){u->rank, other});
    }
    return p;
}

orthic_status orthic_parameter_shapes(orthic_parameter *parameter, orthic_error *error) {
    if (!parameter)
        return FAIL(error, ORTHIC_INVALID, "parameter is NULL");
    update u;
    TRY(update_describe(parameter, &u, error));
    orthic_parameter result = with_shapes(&u);
    result.struct_size = parameter->struct_size;
    memcpy(parameter, &result, result.struct_size);
    return ORTHIC_OK;
}

static orthic_status check_one(const update *u, const char *name, const orthic_tensor *given,
                               const orthic_tensor *needed, bool is_exchanged,
                               orthic_error *error) {
    if (tensor_is_absent(given))
        return FAIL(error, ORTHIC_INVALID, "%s is missing; %s needs it with shape %s", name,
                    u->method->name, shape_to_text(needed->rank, needed->shape).text);
    TRY((given == &u->parameter.grad ? tensor_check : tensor_check_output)(given, name, error));
    if (tensor_check_same_shape(given, name, needed, "", NULL) != ORTHIC_OK)
        return FAIL(error, ORTHIC_INVALID,
                    "%s has shape %s, but weight has %s, for which %s needs %s", name,
                    shape_to_text(given->rank, given->shape).text,
                    shape_to_text(u->parameter.weight.rank, u->parameter.weight.shape).text,
                    u->method->name, shape_to_text(needed->rank, needed->shape).text);
    if (is_exchanged && tensor_count(given) > 0 && !tensor_is_dense_float(given))
        return FAIL(error, ORTHIC_INVALID, "%s must be dense float32", name);
    return ORTHIC_OK;
}

static orthic_status check_tensors(const update *u, phase_range phases, orthic_error *error) {
    const orthic_parameter *p = &u->parameter, needed = with_shapes(u);
    const orthic_tensor norms = shaped(1, &u->rank);
    const algorithm_kind kind = u->method->kind;
    const bool in_phases = !is_whole_update(phases);
    if (phases.first == ORTHIC_PHASE_ORTHOGONALIZE)
        return kind == KIND_ELEMENTWISE
                   ? ORTHIC_OK
                   : check_one(u, "direction", &p->direction, &needed.direction, true, error);
    const struct {
        const char *name;
        const orthic_tensor *given, *needed;
        bool is_used;
    } all[] = {
        {"weight", &p->weight, &p->weight, true},
        {"grad", &p->grad, &p->weight, true},
        {"momentum", &p->momentum, &p->weight, true},
        {"variance", &p->variance, &needed.variance, u->method->has_variance},
        {"q", &p->q, &needed.q, kind == KIND_LOW_RANK},
        {"direction", &p->direction, &needed.direction, in_phases && kind != KIND_ELEMENTWISE},
        {"factor", &p->factor, &needed.factor, in_phases && kind == KIND_LOW_RANK},
        {"factor_norms", &p->factor_norms, &norms,
         kind == KIND_LOW_RANK && !tensor_is_absent(&p->factor_norms)}};
    for (int i = 0; i < COUNT_OF(all); i++) {
        if (all[i].is_used)
            TRY(check_one(u, all[i].name, all[i].given, all[i].needed, i >= STAGED_COUNT, error));
        for (int j = 0; all[i].is_used && j < i; j++)
            if (all[j].is_used)
                TRY(tensor_check_apart(all[i].given, all[i].name, all[j].given, all[j].name,
                                       error));
    }
    if (in_phases && kind == KIND_SELECTING && update_job_count(u) > 0 && !p->selected)
        return FAIL(error, ORTHIC_INVALID,
                    "selected is NULL; %s needs room for %" PRId64 " indices", u->method->name,
                    u->matrices * p->selected_count);
    return ORTHIC_OK;
}

bool update_is_skipped(const update *u, phase_range phases) {
    return tensor_is_absent(&u->parameter.grad) && (phases.first != ORTHIC_PHASE_ORTHOGONALIZE ||
                                                    tensor_is_absent(&u->parameter.direction));
}

orthic_status update_read(const void *parameter, phase_range phases, update *u,
                          orthic_error *error) {
    TRY(update_describe(parameter, u, error));
    if (u->parameter.step < 0 || u->parameter.step == INT64_MAX)
        return FAIL(error, ORTHIC_INVALID, "step is %" PRId64 "; it counts the updates done",
                    u->parameter.step);
    return update_is_skipped(u, phases) ? ORTHIC_OK : check_tensors(u, phases, error);
}
