/* The sync strategy: what the ranks exchange in a training step. It follows from the owners.
 *
 *   One rank         nothing; there are no buckets, and every call returns at once
 *   Sharded update   reduce-scatter the gradients, update at the owners, all-gather the weights
 *   Compressed sync  for replicated tensors, reduce-scatter and all-gather Dion's two factors
 *
 * All ranks make the same calls in the same order, except for the gradient-ready hook. */
#pragma once

#include "distributed/exchange.h"
#include "distributed/owners.h"
#include "threads/context.h"

typedef struct {
    exchange messages;
    float *weights, *grads;
    bucket_list buckets; /* of both, without the replicated tensors */
    float *factors[DION_FACTOR_KINDS];
    bucket_list factor_buckets[DION_FACTOR_KINDS];
} sync_strategy;

/* Takes the buckets and the factors from `memory`. If that has no base, it only counts them. */
void sync_lay_out(sync_strategy *sync, const rank_group *ranks, const trained_tensors *tensors,
                  float *weights, float *grads, arena *memory);

/* Allocates all else that the steps need. */
orthic_status sync_prepare(orthic_context *context, sync_strategy *sync, orthic_error *error);

/* Starts the reduce-scatter of the gradients, before the step's last backward pass. */
void sync_begin(sync_strategy *sync);

/* The gradient-ready hook of that pass: sends the buckets from `offset` on, and does not block. */
void sync_gradients_ready(void *sync, int64_t offset);

/* Sends the rest, and waits until each owner has the sum of the ranks' gradients. */
void sync_finish(sync_strategy *sync);

/* Copies the updated weights from their owners to all ranks. */
void sync_all_gather_weights(sync_strategy *sync);

/* Leaves the mean of each replicated tensor's factor at its owner; copies it from there to all. */
void sync_reduce_scatter_factors(orthic_context *context, sync_strategy *sync, dion_factor kind);
void sync_all_gather_factors(sync_strategy *sync, dion_factor kind);

/* What this rank has sent since the last call. */
sent_bytes sync_take_sent_bytes(sync_strategy *sync);
