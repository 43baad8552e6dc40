/* The optimizer's state in a checkpoint. It is stored whole, whichever ranks hold it; only the
 * momenta of Dion's compressed sync have a file for each rank. */
#pragma once

#include "train/optimizers.h"

#define OPTIMIZER_FILE "optimizer.safetensors"

/* The buffers are float32 arrays with the layout of the gradients, whose values are lost. */
typedef struct {
    const model_optimizer *optimizer;
    const rank_group *ranks;
    float *staging; /* holds one whole tensor at a time */
    float *sums;    /* for averaging the ranks' momenta; only loading uses it */
} sharded_state;

/* Rank 0 calls optimizer_save, which gathers one tensor at a time. The other ranks stay in
 * optimizer_send_state until rank 0 calls optimizer_end_save, which it must do even if it saved
 * nothing. */
orthic_status optimizer_save(const char *folder, const sharded_state *state, orthic_error *error);
void optimizer_send_state(const sharded_state *state);
void optimizer_end_save(const sharded_state *state);

/* Each rank reads for itself. */
orthic_status optimizer_load(const char *folder, const sharded_state *state, orthic_error *error);
