/* One step: check everything, measure the gradients, and only then change anything. */
#include "optim/step.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "linalg/arrays.h"
#include "optim/task.h"

static const phase_range all_phases = {.first = ORTHIC_PHASE_PREPARE, .last = ORTHIC_PHASE_APPLY};

typedef struct {
    orthic_context *context;
    orthic_parameter *parameters;
    int64_t count;
    phase_range phases;
    update *updates;
    job_list list;
    int64_t passes, pass;
} step_plan;

/* The caller's array has the stride of its own header's struct. */
static orthic_parameter *parameter_at(const step_plan *plan, int64_t index) {
    return (orthic_parameter *)((char *)plan->parameters +
                                (size_t)index * plan->parameters->struct_size);
}

static int64_t jobs_of(const step_plan *plan, const update *u) {
    const bool has_phase = u->method->phases[plan->phases.first].run;
    return has_phase && !update_is_skipped(u, plan->phases) ? update_job_count(u) : 0;
}

/* The last phase writes to the selected slices, so their indices must be valid. */
static orthic_status check_selected(const update *u, orthic_error *error) {
    const int64_t count = u->parameter.selected_count, slices = along_rows(u) ? u->rows : u->cols;
    const int32_t *selected = u->parameter.selected;
    for (int64_t i = 0; i < u->matrices * count; i++)
        if (selected[i] >= slices || selected[i] < (i % count ? selected[i - 1] + 1 : 0))
            return FAIL(error, ORTHIC_INVALID, "selected is not as the first phase left it");
    return ORTHIC_OK;
}

static orthic_status read_update(const step_plan *plan, int64_t index, orthic_error *error) {
    update *u = &plan->updates[index];
    TRY(update_read(parameter_at(plan, index), plan->phases, u, error));
    const bool applies_selection =
        plan->phases.first == ORTHIC_PHASE_APPLY && u->method->kind == KIND_SELECTING;
    return applies_selection && jobs_of(plan, u) > 0 ? check_selected(u, error) : ORTHIC_OK;
}

static orthic_status plan_step(step_plan *plan, orthic_error *error) {
    orthic_context *context = plan->context;
    TRY(context_check(context, error));
    if (plan->count < 0 || (plan->count > 0 && !plan->parameters))
        return FAIL(error, ORTHIC_INVALID, "parameters must point at count = %" PRId64 " structs",
                    plan->count);
    TRY(scratch_reserve(&context->items, size_mul(plan->count, sizeof(update)), error));
    plan->updates = context->items.data;
    int64_t jobs = 0;
    for (int64_t i = 0; i < plan->count; i++) {
        const orthic_status status = read_update(plan, i, error);
        if (status != ORTHIC_OK) {
            error_prefix(error, status, "parameter %" PRId64 ": ", i);
            return status;
        }
        jobs = size_add(jobs, jobs_of(plan, &plan->updates[i]));
    }
    TRY(updates_assign_passes(context, plan->updates, plan->count, &plan->passes, error));
    TRY(jobs_allocate(context, jobs, &plan->list, error));
    job *next = plan->list.jobs;
    for (int64_t i = 0; i < plan->count; i++) {
        const update *u = &plan->updates[i];
        for (int64_t index = 0, end = jobs_of(plan, u); index < end; index++, next++) {
            *next = update_job(u, index);
            next->item = i, next->scratch_bytes = task_scratch_bytes(u, next, plan->phases);
        }
    }
    return jobs_schedule(context, &plan->list, error);
}

orthic_status optimizer_reserve(orthic_context *context, orthic_parameter *parameters,
                                int64_t count, orthic_error *error) {
    return plan_step(
        &(step_plan){
            .context = context, .parameters = parameters, .count = count, .phases = all_phases},
        error);
}

void optimizer_scratch_add(optimizer_scratch *scratch, const orthic_parameter *parameter) {
    update u;
    if (update_describe(parameter, &u, NULL) != ORTHIC_OK || update_job_count(&u) == 0)
        return;
    const job first = update_job(&u, 0);
    const int64_t bytes = task_scratch_bytes(&u, &first, all_phases);
    scratch->largest = max_i64(scratch->largest, bytes);
    scratch->total = size_add(scratch->total, size_mul(update_job_count(&u), bytes));
    scratch->plan =
        size_add(scratch->plan, size_add(sizeof u, size_mul(update_job_count(&u), sizeof first)));
}

orthic_status optimizer_reserve_phases(orthic_context *context, orthic_parameter *parameters,
                                       int64_t count, orthic_error *error) {
    for (orthic_phase phase = 0; phase <= ORTHIC_PHASE_APPLY; phase++)
        TRY(plan_step(&(step_plan){.context = context,
                                   .parameters = parameters,
                                   .count = count,
                                   .phases = {.first = phase, .last = phase}},
                      error));
    return ORTHIC_OK;
}

double optimizer_work(const orthic_parameter *parameter) {
    update u;
    double work = 0;
    const bool is_valid = update_describe(parameter, &u, NULL) == ORTHIC_OK;
    for (int64_t i = 0; is_valid && i < update_job_count(&u); i++)
        work += update_job(&u, i).work;
    return work;
}

static void measure_gradient(void *argument, job *part, orthic_context *context) {
    const update *u = ((const step_plan *)argument)->updates + part->item;
    part->result = slice_sum_squares(context, (tensor_slice){.tensor = &u->parameter.grad,
                                                             .first = part->first,
                                                             .count = part->rows * part->cols});
}

static orthic_status measure_gradients(step_plan *plan, double *norm, orthic_error *error) {
    jobs_run(plan->context, &plan->list, measure_gradient, plan);
    double squares = 0;
    int64_t first_bad = plan->count;
    for (const job *part = plan->list.jobs; part < plan->list.jobs + plan->list.count; part++) {
        squares += part->result;
        if (!isfinite(part->result))
            first_bad = min_i64(first_bad, part->item);
    }
    *norm = sqrt(squares);
    if (first_bad < plan->count)
        return FAIL(error, ORTHIC_NOT_FINITE,
                    "the gradient of parameter %" PRId64
                    " has a NaN or an infinity; nothing was updated",
                    first_bad);
    return ORTHIC_OK;
}

static void run_job(void *argument, job *part, orthic_context *context) {
    const step_plan *plan = argument;
    if (plan->updates[part->item].pass == plan->pass)
        task_run(plan->updates + part->item, part, plan->phases, context);
}

static void run_plan(step_plan *plan, double gradient_scale) {
    for (int64_t i = 0; i < plan->count; i++)
        plan->updates[i].gradient_scale = (float)gradient_scale;
    for (plan->pass = 0; plan->pass < plan->passes; plan->pass++)
        jobs_run(plan->context, &plan->list, run_job, plan);
    for (int64_t i = 0; i < plan->count && plan->phases.last == ORTHIC_PHASE_APPLY; i++)
        parameter_at(plan, i)->step += !tensor_is_absent(&plan->updates[i].parameter.grad);
}

static orthic_status check_max_norm(double max_grad_norm, orthic_error *error) {
    if (!(max_grad_norm >= 0))
        return FAIL(error, ORTHIC_INVALID,
                    "max_grad_norm is %g; use a positive norm, or 0 for no clipping",
                    max_grad_norm);
    return ORTHIC_OK;
}

orthic_status orthic_optimizer_step(orthic_context *context, orthic_parameter *parameters,
                                    int64_t count, double max_grad_norm, double *grad_norm,
                                    orthic_error *error) {
    TRY(check_max_norm(max_grad_norm, error));
    step_plan plan = {
        .context = context, .parameters = parameters, .count = count, .phases = all_phases};
    double unreported, *norm = grad_norm ? grad_norm : &unreported;
    TRY(plan_step(&plan, error));
    TRY(measure_gradients(&plan, norm, error));
    run_plan(&plan, clip_factor(max_grad_norm, *norm));
    return ORTHIC_OK;
}

orthic_status orthic_optimizer_step_with_norm(orthic_context *context, orthic_parameter *parameters,
                                              int64_t count, double max_grad_norm, double grad_norm,
                                              orthic_error *error) {
    TRY(check_max_norm(max_grad_norm, error));
    if (grad_norm < 0)
        return FAIL(error, ORTHIC_INVALID, "grad_norm is %g; a norm is at least 0", grad_norm);
    step_plan plan = {
        .context = context, .parameters = parameters, .count = count, .phases = all_phases};
    TRY(plan_step(&plan, error));
    if (!isfinite(grad_norm))
        return FAIL(error, ORTHIC_NOT_FINITE, "grad_norm is %g; nothing was updated", grad_norm);
    run_plan(&plan, clip_factor(max_grad_norm, grad_norm));
    return ORTHIC_OK;
}

orthic_status orthic_gradient_norm(orthic_context *context, const orthic_parameter *parameters,
                                   int64_t count, double *norm, orthic_error *error) {
    if (!norm)
        return FAIL(error, ORTHIC_INVALID, "norm is NULL");
    step_plan plan = {.context = context,
                      .parameters = (orthic_parameter *)parameters,
                      .count = count,
                      .phases = all_phases};
    TRY(plan_step(&plan, error));
    measure_gradients(&plan, norm, NULL); /* a NaN shows in the norm itself */
    return ORTHIC_OK;
}

orthic_status orthic_optimizer_phase(orthic_context *context, orthic_phase phase,
                                     orthic_parameter *parameters, int64_t count, double grad_scale,
                                     orthic_error *error) {
    if ((unsigned)phase >= PHASE_COUNT)
        return FAIL(error, ORTHIC_INVALID, "phase is %d; use an orthic_phase", (int)phase);
    if (!(fabs(grad_scale) <= FLT_MAX))
        return FAIL(error, ORTHIC_INVALID, "grad_scale is %g; it must be finite", grad_scale);
    step_plan plan = {.context = context,
                      .parameters = parameters,
                      .count = count,
                      .phases = {.first = phase, .last = phase}};
    TRY(plan_step(&plan, error));
    if (phase == ORTHIC_PHASE_PREPARE)
        TRY(measure_gradients(&plan, &(double){0}, error));
    run_plan(&plan, grad_scale);
    return ORTHIC_OK;
}
