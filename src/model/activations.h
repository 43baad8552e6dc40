/* A transformer's memory. Shapes are per token: d is the model's width, h the hidden one, and a
 * the active experts or 1. A `matrix` or an untyped buffer has the activation_dtype. */
#pragma once

#include "model/transformer.h"
#include "ops/routing.h"

typedef struct {
    matrix normalized; /* [d], before any gain */
    float *scale;      /* [1] */
    matrix convolved;  /* [d], if a convolution follows */
} saved_norm;

/* From a block's forward pass to its backward pass. Only with USE_TRAINING does each block have
 * buffers of its own; otherwise all share those of the first, except for `input` and those of the
 * prefix. The rows of a prefix that is handed on stay in place until its backward pass. */
typedef struct {
    float *input;       /* [d], with USE_RECOMPUTE in all blocks but the last */
    matrix prefix_kv;   /* k and v side by side, for each row of such a prefix */
    float *d_prefix_kv; /* their gradient, from the micro-batches so far */
    saved_norm attention_norm, feed_forward_norm;
    saved_norm attention_post_norm, feed_forward_post_norm; /* if the family has them */
    matrix qkv; /* q and k as attention reads them; or if their norms have gains, before those */
    float *qk_scale;  /* [heads of q and of k] */
    matrix attended;  /* like q */
    float *logsumexp; /* [heads] */
    /* [a h] after relu^2, whose slope follows from that; otherwise before the activation, twice as
     * wide if that is gated, and in the backward pass its gradient. */
    matrix hidden;
    routing routes;        /* of a mixture, like the next */
    float *experts_out;    /* [a d] */
    matrix adapter_hidden; /* float32 [a model_adapter_ranks]: between each A and its B */
} saved_block;

/* The phases of a step. A buffer's lifetime is a set of them, and buffers whose lifetimes are
 * disjoint share memory. */
enum {
    IN_ATTENTION = 1 << 0,          /* forward, from its norm to the residual sum */
    IN_FEED_FORWARD = 1 << 1,       /* likewise */
    IN_HEAD = 1 << 2,               /* the final norm, the objective, and that norm's backward */
    IN_DOWN_BACKWARD = 1 << 3,      /* the down projection and the activation */
    IN_UP_BACKWARD = 1 << 4,        /* the up projection and its norm */
    IN_ATTENTION_BACKWARD = 1 << 5, /* the output projection, attention and rotary */
    IN_QKV_BACKWARD = 1 << 6,       /* the qkv projection and its norm */
};

/* Short-lived buffers, which all blocks use. lay_out_workspace gives their shapes and lifetimes. */
typedef struct {
    void *norm_output; /* after a norm's gain */
    float *d_norm_output;
    float *d_convolved;     /* where a convolution follows the norm */
    float *sublayer_output; /* before a post-norm; in the backward pass its gradient */
    void *rotated;          /* like qkv: q and k after their gains and the rotary embedding */
    void *activated;        /* the down projection's input, unless that is saved */
    void *d_hidden;         /* the gradient before relu^2 */
    float *d_attended, *d_qkv, *prefix_terms;
    void *attended_outputs; /* the last block's `attended` at the output rows */
    float *query_scratch;   /* for its q projection of those rows */
    void *sorted;           /* of a mixture, like the next */
    float *d_experts_out, *d_router_logits;
    void *final_normalized, *last_hidden;
    float *logits;
    float *adapter_scratch;
} workspace;

/* For a family that pools its balance loss: over all layers and tokens of the last forward pass. */
typedef struct {
    double *counts, *probabilities; /* [experts]: sums */
    float *expert_load;             /* [experts], for routing_backward */
} pooled_load;

struct transformer {
    orthic_context *context;
    model_config config;
    const parameter_table *parameters;
    float *rotary_table, *local_rotary_table; /* NULL where the model has no use for one */
    void *packing_room;                       /* NULL, or for matmul_just_in_time */
    float *gains;        /* scratch for write_gains: those of one norm, or of q and k */
    union {              /* [d] */
        float *stream;   /* the residual stream, until the final norm */
        float *d_stream; /* its gradient, from that norm's backward pass on */
    };
    int32_t *ngram_indices; /* [n-grams per token]: their rows in the table */
    saved_block *blocks;
    saved_norm final_norm;
    workspace work;
    int64_t logit_rows;
    bool slices_head;
    expert_report report;
    pooled_load pool;
};

/* Of the rows of qkv and of its gradient. Attention walks down their columns, which a multiple of
 * 512 would put into a few sets of each cache. Float8 casts only dense rows. */
static inline int64_t qkv_stride(const model_config *config) {
    const int64_t width = model_qkv_dim(config);
    return width % 512 == 0 && !is_float8(config->precision) ? width + CACHE_LINE / 2 : width;
}

static inline bool has_qk_gains(const model_config *config) {
    return config->family->tensors.modules[MODULE_Q_NORM] != NULL;
}

static inline bool saves_activated(const model_config *config) {
    return config->family->activation == ACTIVATION_RELU2 && !config->family->is_gated;
}

/* For one expert. */
static inline int64_t saved_hidden_dim(const model_config *config) {
    return (1 + config->family->is_gated) * model_hidden_dim(config);
}
