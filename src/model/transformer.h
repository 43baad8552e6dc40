/* The forward and backward passes, on activations that are allocated once. */
#pragma once

#include "model/model.h"

/* What a transformer is made for, which decides what it keeps of each layer. */
typedef enum {
    KEEP_NOTHING, /* losses only */
    KEEP_CACHE,   /* keys and values, for transformer_extend */
    KEEP_FOR_BACKWARD,
    KEEP_INPUTS, /* the backward pass computes each block again, to the same bits */
} transformer_use;

typedef struct transformer transformer;

/* For up to `batch` sequences of up to config->sequence_length tokens at once. */
int64_t transformer_bytes(const model_config *config, int64_t batch, transformer_use use,
                          int threads);
orthic_status transformer_create(orthic_context *context, const model_config *config, int64_t batch,
                                 transformer_use use, transformer **made, orthic_error *error);
void transformer_destroy(transformer *net);

/* Tokens are below the vocabulary's size. A target of -1 is ignored. */
typedef struct {
    int64_t sequences, length;
    int32_t *inputs, *targets; /* [sequences, length] */
    float balance_weight;      /* of a mixture's balance loss, which only the gradient includes */
    /* Unless NULL, hears several times a layer that the gradients from `offset` on are complete. */
    void (*gradient_ready_hook)(void *user, int64_t offset);
    void *user;
} token_batch;

/* The sum of the losses of all targets. */
double transformer_loss(transformer *net, const float *weights, const token_batch *batch);

/* Returns the same, and writes its gradient times `weight` > 0 to grads, or adds it. */
double transformer_gradients(transformer *net, const float *weights, const token_batch *batch,
                             float weight, float *grads, bool accumulate);

/* Of a mixture, over the batches whose gradients were last added up. */
typedef struct {
    double balance; /* summed over layers and tokens; each token has its sequence's */
    double *counts; /* [layers, experts]: the tokens that chose each */
} expert_report;
expert_report transformer_expert_report(const transformer *net);

/* Continues one sequence, whose first `known` tokens are in the cache, with `count` more.
 * Returns the logits of the token after them, valid until the next call. */
float *transformer_extend(transformer *net, const float *weights, const int32_t *tokens,
                          int64_t known, int64_t count);
