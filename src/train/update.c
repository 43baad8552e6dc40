#include "train/update.h"

#include <math.h>

/* The gradients of replicated tensors are never summed. They count with the root mean square of
 * the ranks' own norms, each times the number of ranks. */
static orthic_status gradient_norm(orthic_context *context, const model_optimizer *o,
                                   const rank_group *ranks, double *norm, orthic_error *error) {
    double summed, local;
    TRY(orthic_gradient_norm(context, o->owned.items, o->owned.count, &summed, error));
    TRY(orthic_gradient_norm(context, o->replicated.items, o->replicated.count, &local, error));
    double squares = summed * summed + ranks->count * local * local;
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
    sync_all_gather_weights(sync);
    return update_replicated(context, o, sync, ranks->count, error);
}
