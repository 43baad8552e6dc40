/* One update of the weights: the optimizer's work, and the collectives between its phases. */
#pragma once

#include "distributed/sync.h"
#include "train/optimizers.h"

/* Call it after sync_finish. All ranks skip the update if `grad_norm` comes out not finite. */
orthic_status update_weights(orthic_context *context, model_optimizer *optimizer,
                             sync_strategy *sync, const rank_group *ranks, double *grad_norm,
                             orthic_error *error);

/* After each step: adds the weights to their running mean, and after the last replaces them by it.
 */
void average_weights(orthic_context *context, const model_optimizer *optimizer, sync_strategy *sync,
                     const run_settings *settings, int64_t steps_done);
