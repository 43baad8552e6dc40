/* A transformer's memory. Shapes are per token: d is the model's width, h the hidden one, and a
 * the active experts or 1. */
#pragma once

#include "model/transformer.h"
#include "ops/routing.h"

/* With bf16, layers compute in buffers that they share, and keep a copy of 16 bits. */
typedef struct {
    float *values;
    uint16_t *bf16; /* NULL if the values themselves last until the backward pass */
    int64_t width;
} kept_rows;

typedef struct {
    kept_rows normalized; /* [d], before any gain */
    float *scale;         /* [1] */
} saved_norm;

/* Layers share those buffers that the transformer's use does not keep. */
typedef struct {
    float *input; /* [d], with KEEP_INPUTS */
    saved_norm attention_norm, mlp_norm;
    kept_rows qkv;      /* q and k after rotary and their norm */
    float *qk_scale;    /* [2 heads] */
    kept_rows attended; /* like q */
    float *logsumexp;   /* [heads] */
    /* [a h] after relu^2, whose slope follows from that; otherwise before the activation, and
     * [2 h] if that is gated. */
    kept_rows hidden;
    routing routes;     /* of a mixture, like the next */
    float *experts_out; /* [a d] */
} saved_block;

struct transformer {
    orthic_context *context;
    model_config config;
    transformer_use use;
    saved_block *blocks;
    saved_norm final_norm;
    int64_t *cu_seqlens, cache_length;
    int32_t *positions;
    float *rotary_table, *logits;
    float *x;        /* [d]: the residual stream, and in the backward pass its gradient */
    float *derived;  /* [d] or [h]: a norm with its gain, or an activation; both passes make it */
    float *d_branch; /* [d], or like q */
    float *dwide;    /* [a h], or like qkv */
    /* Of a mixture. */
    float *sorted;  /* [a d] */
    float *dlogits; /* [experts] */
    expert_report report;
};

static inline bool has_fused_activation(const model_config *config) {
    return architecture_of(config->arch)->activation == ACTIVATION_RELU2;
}

static inline int64_t saved_hidden_dim(const model_config *config) {
    return max_i64(1 + architecture_of(config->arch)->is_gated, config->n_active_expert) *
           model_hidden_dim(config);
}
