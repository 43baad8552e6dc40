/* Which rank updates each tensor of the model. */
#pragma once

#include "model/model.h"
#include "orthic/optim.h"
#include "settings/settings.h"

/* The embedding and the head are too large for one, so each rank has an equal part. */
enum { EVERY_RANK = -1 };

typedef struct {
    int owner;
    /* Dion's compressed sync: every rank updates it, and the owner orthogonalizes its direction. */
    bool is_replicated;
} ownership;

orthic_optimizer_options optimizer_options_for(tensor_role role, const run_settings *settings);

/* One for each tensor, the same on all ranks. The caller frees the array. */
orthic_status owners_assign(const run_settings *settings, const model_config *config, int ranks,
                            ownership **owners, orthic_error *error);
