/* One step: check everything, measure the gradients, and only then change anything. */
#include "optim/step.h"

#include <inttypes.h>
#include <math.h>

#include "optim/algorithm.h"

typedef struct {
    update *updates;
    int64_t count;
    job_list list;
} step_plan;

/* The caller's array has the stride of its own header's struct. */
static orthic_parameter *parameter_at(orthic_parameter *parameters, int64_t index) {
    return (orthic_parameter *)((char *)parameters + (size_t)index * parameters->struct_size);
}

static int64_t jobs_of(const update *u) {
    return tensor_is_absent(&u->parameter.grad) ? 0
                                                : algorithm_of(u->options.algorithm)->job_count(u);
}

static orthic_status plan_step(orthic_context *context, orthic_parameter *parameters, int64_t count,
                               step_plan *plan, orthic_error *error) {
    TRY(context_check(context, error));
    if (count < 0 || (count > 0 && !parameters))
        return FAIL(error, ORTHIC_INVALID, "parameters must point at count = %" PRId64 " structs",
                    count);
    TRY(scratch_reserve(&context->items, size_mul(count, sizeof(update)), error));
    *plan = (step_plan){.updates = context->items.data, .count = count};
    int64_t jobs = 0;
    for (int64_t i = 0; i < count; i++) {
        orthic_status status = update_read(parameter_at(parameters, i), &plan->updates[i], error);
        if (status != ORTHIC_OK)
            return error_prefix(error, status, "parameter %" PRId64 ": ", i);
        jobs = size_add(jobs, jobs_of(&plan->updates[i]));
    }
    TRY(jobs_allocate(context, jobs, &plan->list, error));
    job *next = plan->list.jobs;
    for (int64_t i = 0; i < count; i++) {
        const update *u = &plan->updates[i];
        for (int64_t index = 0, end = jobs_of(u); index < end; index++, next++) {
            *next = algorithm_of(u->options.algorithm)->job_at(u, index);
            next->item = i;
        }
    }
    return jobs_schedule(context, &plan->list, error);
}

orthic_status optimizer_reserve(orthic_context *context, orthic_parameter *parameters,
                                int64_t count, orthic_error *error) {
    step_plan plan;
    return plan_step(context, parameters, count, &plan, error);
}

int64_t optimizer_scratch_bytes(orthic_algorithm id, int64_t rows, int64_t cols) {
    arena size = {0};
    if (algorithm_of(id)->needs_matrix)
        newton_schulz_lay_out(&size, rows, cols);
    return size.used;
}

static void measure_gradient(void *argument, job *part, orthic_context *context) {
    const update *updates = argument;
    part->result = slice_sum_squares(context, slice_of(&updates[part->item].parameter.grad, part));
}

static void run_update(void *argument, job *part, orthic_context *context) {
    const update *u = (const update *)argument + part->item;
    algorithm_of(u->options.algorithm)->run(u, part, context);
}

orthic_status orthic_optimizer_step(orthic_context *context, orthic_parameter *parameters,
                                    int64_t count, double max_grad_norm, double *grad_norm,
                                    orthic_error *error) {
    if (!(max_grad_norm >= 0))
        return FAIL(error, ORTHIC_INVALID,
                    "max_grad_norm is %g; use a positive norm, or 0 for no clipping",
                    max_grad_norm);
    step_plan plan;
    TRY(plan_step(context, parameters, count, &plan, error));

    jobs_run(context, &plan.list, measure_gradient, plan.updates);
    double squares = 0;
    int64_t first_bad = count;
    for (int64_t i = 0; i < plan.list.count; i++) {
        squares += plan.list.jobs[i].result;
        if (!isfinite(plan.list.jobs[i].result))
            first_bad = min_i64(first_bad, plan.list.jobs[i].item);
    }
    const double norm = sqrt(squares);
    if (grad_norm)
        *grad_norm = norm;
    if (first_bad < count)
        return FAIL(error, ORTHIC_NOT_FINITE,
                    "the gradient of parameter %" PRId64
                    " has a NaN or an infinity; nothing was updated",
                    first_bad);

    for (int64_t i = 0; i < count && max_grad_norm > 0 && norm > max_grad_norm; i++)
        plan.updates[i].gradient_scale = (float)(max_grad_norm / norm);
    jobs_run(context, &plan.list, run_update, plan.updates);
    for (int64_t i = 0; i < count; i++)
        parameter_at(parameters, i)->step += !tensor_is_absent(&plan.updates[i].parameter.grad);
    return ORTHIC_OK;
}
