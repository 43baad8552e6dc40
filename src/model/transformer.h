/* The forward and backward passes, on activations that are allocated once. A training step is
 * transformer_forward, an objective (objective.h), and transformer_backward. */
#pragma once

#include "model/kv_cache.h"
#include "model/parameters.h"

/* What a transformer is made for, which decides what it saves of each layer. */
typedef enum {
    USE_EVALUATION, /* transformer_forward_no_grad */
    USE_DECODING,   /* transformer_decode */
    USE_TRAINING,   /* all passes but transformer_decode */
    USE_RECOMPUTE,  /* the same; it saves each block's input, and recomputes the rest exactly */
} transformer_use;

/* A batch has at most so many sequences and rows, and at least one row. No sequence, with what a
 * cache holds of it, is longer than config->sequence_length. */
typedef struct {
    const model_config *config;
    transformer_use use;
    int64_t sequences, rows;
    int64_t prefix_rows;  /* the lengths of all its sequences' prefixes, added up */
    int64_t kept_rows;    /* of a prefix that it hands on to the next batch */
    bool selects_outputs; /* it may have output_rows */
} transformer_request;

typedef struct transformer transformer;

int64_t transformer_bytes(const transformer_request *request, int threads);
/* The table must stay where it is while the transformer lives. */
orthic_status transformer_create(orthic_context *context, const transformer_request *request,
                                 const parameter_table *parameters, transformer **made,
                                 orthic_error *error);
void transformer_destroy(transformer *net);

/* What an objective works on. It is valid until the next pass. */
typedef struct {
    orthic_context *context;
    int64_t rows;    /* the batch's output rows */
    matrix hidden;   /* [rows, model_dim], after the final norm */
    float *d_hidden; /* for the objective to overwrite; NULL after a no-grad pass */
    linear_layer head;
    precision_kind head_precision;
    float *logits; /* scratch for so many rows: of head_loss, or of sliced_loss */
    int64_t logit_rows;
    bool is_sliced;
    void *packing_room; /* as in a linear_problem */
} transformer_output;

/* Runs all but the head. The first saves what the backward pass needs. */
transformer_output transformer_forward(transformer *net, const token_batch *batch);
transformer_output transformer_forward_no_grad(transformer *net, const token_batch *batch);

typedef struct {
    bool accumulate;      /* adds to the gradients; otherwise overwrites them */
    float balance_weight; /* adds the gradient of this times the expert report's balance */
    /* May be NULL. It is called several times in each layer; the table's `grads` are then complete
     * from `offset` on. */
    void (*gradient_ready_hook)(void *user, int64_t offset);
    void *user;
} backward_options;

/* From d_hidden to the gradients of the trainable parameters, after transformer_forward on the same
 * batch. The head's gradient is the objective's to write; a tied embedding's is added to that. */
void transformer_backward(transformer *net, const token_batch *batch,
                          const backward_options *options);

/* Appends each sequence of the batch to the cache's sequence of the same index, which must have
 * room. Returns the logits [count, vocabulary] of the tokens after the batch's `rows`, valid until
 * the next pass. `count` is at most the request's sequences, and its precision is float32: packed
 * weights alone decide the arithmetic. */
float *transformer_decode(transformer *net, kv_cache *cache, const token_batch *batch,
                          const int32_t *rows, int64_t count);

/* Of a mixture, over the calls of transformer_forward since it was cleared. */
typedef struct {
    double balance; /* summed over layers and tokens; each has its sequence's, or the pooled one */
    double *counts; /* [layers, experts]: the tokens that chose each */
} expert_report;
expert_report transformer_expert_report(const transformer *net);
void transformer_clear_expert_report(transformer *net);
