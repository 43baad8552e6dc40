/* The optimizer of a model: a group per role, and each tensor's state. */
#pragma once

#include "io/safetensors.h"
#include "io/settings.h"
#include "model/model.h"
#include "orthic/optim.h"

/* Holds pointers into itself, so it stays where it was laid out. */
typedef struct {
    orthic_optimizer_options groups[ROLE_COUNT];
    orthic_newton_schulz_options newton_schulz;
    double rates[ROLE_COUNT], max_grad_norm;
    orthic_parameter *parameters;
    named_tensor *state;
    int64_t count, state_count;
    int64_t scratch_bytes; /* about what a thread needs */
} model_optimizer;

/* Refuses settings that the chosen optimizer cannot honour. The rest needs some that passed. */
orthic_status optimizer_check(const run_settings *settings, orthic_error *error);

/* Takes room for the state from `memory`. If that has no base, only the sizes are set. */
void optimizer_lay_out(model_optimizer *optimizer, const run_settings *settings,
                       const model_config *config, float *weights, float *grads, arena *memory);

/* Puts the state as it is before the first update. */
orthic_status optimizer_reset(orthic_context *context, model_optimizer *optimizer,
                              orthic_error *error);

/* The update after `updates` earlier ones, with all rates times `multiplier`. */
orthic_status optimizer_update(orthic_context *context, model_optimizer *optimizer, int64_t updates,
                               double multiplier, double *grad_norm, orthic_error *error);
