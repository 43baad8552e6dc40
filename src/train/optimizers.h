/* The optimizer of a model: a group per role, and the state of what this rank updates. */
#pragma once

#include "distributed/exchange.h"
#include "distributed/owners.h"
#include "files/safetensors.h"

typedef struct {
    named_tensor whole;              /* its data is this rank's part, if it has one */
    int64_t offset;                  /* of its weight */
    int owner;                       /* a rank, or EVERY_RANK */
    bool is_replicated, is_momentum; /* with both, it differs between the ranks */
} state_tensor;

/* What the ranks exchange: gradients and then weights, or else Dion's two factors. */
typedef enum { OF_WEIGHTS, OF_DIRECTIONS, OF_FACTORS, EXCHANGE_COUNT } exchange_kind;

typedef struct {
    orthic_parameter *items;
    int64_t count;
} parameter_list;

/* Holds pointers into itself, so it stays where it was laid out. */
typedef struct {
    orthic_optimizer_options groups[ROLE_COUNT];
    orthic_newton_schulz_options newton_schulz;
    double rates[ROLE_COUNT], max_grad_norm;
    parameter_list owned, replicated, orthogonalized; /* the last are copies of some before */
    state_tensor *state;
    int64_t state_count;
    int64_t scratch_bytes; /* about what a thread needs */
    float *grads, *arrays[EXCHANGE_COUNT];
    bucket_list buckets[EXCHANGE_COUNT];
    exchange messages;
} model_optimizer;

/* Refuses settings that the chosen optimizer cannot honour. The rest needs some that passed. */
orthic_status optimizer_check(const run_settings *settings, int ranks, orthic_error *error);

typedef struct {
    const run_settings *settings;
    const model_config *config;
    const rank_group *ranks;
    const ownership *owners;
    float *weights, *grads;
} optimizer_request;

/* Takes room for the state from `memory`. If that has no base, only the sizes are set. */
void optimizer_lay_out(model_optimizer *optimizer, const optimizer_request *request, arena *memory);

/* Allocates all else that the steps need. */
orthic_status optimizer_prepare(orthic_context *context, model_optimizer *optimizer,
                                orthic_error *error);

/* The elements of a state's tensor that a rank holds. */
rank_part state_part(const state_tensor *state, int rank, int ranks);

/* Puts the state as it is before the first update. */
orthic_status optimizer_reset(orthic_context *context, model_optimizer *optimizer,
                              orthic_error *error);

/* Before the step's last backward pass, which may then call reduce_scatter_advance on `messages`.
 * The step's gradient is the sum of the ranks'. */
void optimizer_expect_gradients(model_optimizer *optimizer);

/* The update after `updates` earlier ones, with all rates times `multiplier`. It is skipped on all
 * ranks if `grad_norm` comes out not finite. */
orthic_status optimizer_update(orthic_context *context, model_optimizer *optimizer, int64_t updates,
                               double multiplier, double *grad_norm, orthic_error *error);
