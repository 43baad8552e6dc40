#include "train/update.h"

#include <math.h>

#include "linalg/arrays.h"

/* The gradients of replicated tensors are never summed. They count with the root mean square of
 * the ranks' own norms, each times the number of ranks. */
static orthic_status gradient_norm(orthic_context *context, const model_optimizer *o,
                                   const rank_group *ranks, double *norm, orthic_error *error) {
    double summed, local;
    TRY(orthic_gradient_norm(context, o->owned.items, o->owned.count, &summed, error));
    TRY(orthic_gradient_norm(context, o->replicated.items, o->replicated.count, &local, error));
    double squares = summed * summed + ranks->count * local * local;
    for (int64_t i = 0; i < o->sparse_count; i++)
        squares += sparse_sum_squares(context, &o->sparse[i]);
    ranks_all_reduce(ranks, &squares, 1);
    *norm = sqrt(squares);
    return ORTHIC_OK;
}

/* Dion's compressed sync. Each rank's momentum accumulates its own gradient times the number of
 * ranks, so the mean of the momenta is the true one. Both factors are linear in the momentum, so
 * the ranks average them instead. */
static orthic_status update_replicated(orthic_context *context, const model_optimizer *o,
                                       sync_strategy *sync, int ranks, orthic_error *error) {
    const parameter_list all = o->replicated, own = o->orthogonalized;
    if (all.count == 0)
        return ORTHIC_OK;
    TRY(orthic_optimizer_phase(context, ORTHIC_PHASE_PREPARE, all.items, all.count, ranks, error));
    sync_reduce_scatter_factors(context, sync, DION_DIRECTION);
    TRY(orthic_optimizer_phase(context, ORTHIC_PHASE_ORTHOGONALIZE, own.items, own.count, 1,
                               error));
    sync_all_gather_factors(sync, DION_DIRECTION);
    TRY(orthic_optimizer_phase(context, ORTHIC_PHASE_PROJECT, all.items, all.count, 1, error));
    sync_reduce_scatter_factors(context, sync, DION_FACTOR);
    sync_all_gather_factors(sync, DION_FACTOR);
    return orthic_optimizer_phase(context, ORTHIC_PHASE_APPLY, all.items, all.count, 1, error);
}

/* After optimizer_prepare and with finite gradients, none of the library's calls here can fail, so
 * no rank is left waiting in a collective. */
orthic_status update_weights(orthic_context *context, model_optimizer *o, sync_strategy *sync,
                             const rank_group *ranks, double *grad_norm, orthic_error *error) {
    TRY(gradient_norm(context, o, ranks, grad_norm, error));
    if (!isfinite(*grad_norm))
        return ORTHIC_OK;
    TRY(orthic_optimizer_step_with_norm(context, o->owned.items, o->owned.count, o->max_grad_norm,
                                        *grad_norm, error));
    const adagrad_options options = {.lr = (float)o->groups[ROLE_EMBEDDING].lr,
                                     .epsilon = (float)o->sparse_epsilon,
                                     .gradient_scale =
                                         (float)clip_factor(o->max_grad_norm, *grad_norm)};
    for (int64_t i = 0; i < o->sparse_count; i++)
        sparse_adagrad_step(context, &o->sparse[i], options);
    sync_all_gather_weights(sync);
    return update_replicated(context, o, sync, ranks->count, error);
}

/* Until averaging begins, the average is a copy of the weights, so that a run can be resumed with a
 * length for which it should have begun already. */
void average_weights(orthic_context *context, const model_optimizer *o, sync_strategy *sync,
                     const run_settings *s, int64_t steps_done) {
    if (s->average_ratio == 0)
        return;
    const double length = (double)s->num_iterations,
                 terms =
                     fmax(1, (double)steps_done - length + nearbyint(s->average_ratio * length));
    const bool is_last = steps_done == s->num_iterations;
    for (const averaged_weights *a = o->averaged; a < o->averaged + o->averaged_count; a++) {
        array_combine(context, a->average, (float)(1 - 1 / terms), a->average, (float)(1 / terms),
                      a->weights, a->count);
        if (is_last)
            array_scale(context, a->weights, 1, a->average, a->count);
    }
    if (is_last)
        sync_all_gather_weights(sync);
}
