/* The optimizer of a model: a group per role, and the state of what this rank updates. */
#pragma once

#include "distributed/owners.h"
#include "distributed/ranks.h"
#include "files/safetensors.h"
#include "optim/sparse_adagrad.h"
#include "optim/step.h"
#include "settings/settings.h"

typedef struct {
    named_tensor whole;              /* its data is this rank's part, if it has one */
    rank_part held;                  /* the elements of that part */
    int64_t offset;                  /* of its weight */
    int owner;                       /* a rank, or EVERY_RANK */
    bool is_replicated, is_momentum; /* a replicated momentum differs by rank */
} state_tensor;

typedef struct {
    orthic_parameter *items;
    int64_t count;
} parameter_list;

/* This rank's part of a tensor, and the mean of its values since averaging began. */
typedef struct {
    float *weights, *average;
    int64_t count;
} averaged_weights;

enum { MAX_SPARSE_TABLES = 3 }; /* of the tokens, the n-grams and the values */

/* Holds pointers into itself, so it stays where it was laid out. */
typedef struct {
    orthic_optimizer_options groups[ROLE_COUNT];
    orthic_newton_schulz_options newton_schulz;
    precision_kind precision;
    double rates[ROLE_COUNT], max_grad_norm;
    parameter_list owned;          /* the tensors and shards that only this rank updates */
    parameter_list replicated;     /* those that every rank updates, under the compressed sync */
    parameter_list orthogonalized; /* copies of the replicated ones that this rank owns */
    /* Those that this rank updates, at the embedding's rate. */
    sparse_table sparse[MAX_SPARSE_TABLES];
    int64_t sparse_count;
    double sparse_epsilon;
    averaged_weights *averaged;
    int64_t averaged_count;
    state_tensor *state;
    int64_t state_count;
    optimizer_scratch scratch;
} model_optimizer;

/* Refuses settings that the chosen optimizer cannot honour. The functions below need settings that
 * passed. */
orthic_status optimizer_check(const run_settings *settings, int ranks, orthic_error *error);

/* The tensors of the trainable parameters, without owners yet. The caller frees `tensors->items`.
 */
orthic_status optimizer_list_tensors(const run_settings *settings,
                                     const parameter_table *parameters, trained_tensors *tensors,
                                     orthic_error *error);

typedef struct {
    const run_settings *settings;
    const trained_tensors *tensors;
    int rank, ranks;
    float *weights, *grads;
    float *directions, *factors; /* of the replicated tensors, at their factor_offsets */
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

/* Sets up the update that follows `updates` earlier ones, with every rate times `lr_multiplier`. */
void optimizer_set_step(model_optimizer *optimizer, int64_t updates, double lr_multiplier);
