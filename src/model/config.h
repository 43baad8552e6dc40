/* The transformer's options. A model is a family (families/family.h) and these sizes. */
#pragma once

#include "matmul/precision.h"
#include "ops/rotary.h"

/* Within these, the weights of one block can be counted in 64 bits. */
enum {
    MAX_VOCAB_SIZE = 1 << 30,
    MAX_MODEL_DIM = 1 << 20,
    MAX_FFN_DIM = 1 << 22,
    MAX_LAYERS = 1 << 14,
    MAX_SEQUENCE_LENGTH = 1 << 24,
    MAX_NGRAM_ORDER = 16,
};

enum { DEFAULT_NGRAM_ROWS = 1 << 18 };

typedef enum { NORM_RMS, NORM_LAYER } norm_kind;

/* Low-rank adapters on the blocks' linear layers. Their terms are scaled by alpha / rank. */
typedef struct {
    int64_t rank; /* 0 for none */
    double alpha; /* has no default */
    /* 1 << module_kind for each module that gets one, if the blocks have it. Where a family joins
     * q, k and v, MODULE_Q stands for all three. */
    unsigned targets;
} lora_config;

/* How frozen matrices are held, in the order of the setting's choices. */
typedef enum { STORAGE_FP32, STORAGE_BF16, STORAGE_INT8, STORAGE_INT4 } weight_storage;

/* A letter for each layer, repeated as often as the model needs. */
enum { MAX_PATTERN_LAYERS = 255 };
typedef struct {
    char text[MAX_PATTERN_LAYERS + 1];
} layer_pattern;

typedef enum { GATES_BY_FAMILY, GATES_AS_THEY_ARE, GATES_NORMALIZED } gate_rule;

typedef struct model_family model_family;

/* The fields are the trainer's keys. From ffn_dim on, 0 stands for the default: read those that
 * have a function below through it. */
typedef struct {
    const model_family *family; /* the key `arch` */
    int64_t vocab_size, model_dim, n_layer, n_head, sequence_length;
    norm_kind norm;  /* of the residual stream; that of q and k is always RMSNorm */
    int64_t ffn_dim; /* of each expert, if there are any */
    int64_t n_expert, n_active_expert;
    int64_t n_kv_head, head_dim, max_positions;
    bool tie_word_embeddings, attention_bias, mlp_bias;
    double norm_eps;
    rotary_speeds rope;
    double rope_local_theta; /* of the layers with a window, where the family sets those apart */
    int64_t sliding_window, query_pre_attn_scalar;
    layer_pattern window_pattern; /* S has the window, and L sees the whole text */
    layer_pattern rope_pattern;   /* 1 has the rotary embedding, and 0 lacks it */
    gate_rule norm_topk_prob;
    int64_t ngram_order, ngram_rows, conv_kernel_size;
    bool value_embeddings;
    double balance_loss_weight; /* only for the config.json of a family that stores it */
    /* These belong to a run, and are not stored with its model. */
    precision_kind precision;
    bool float8_head, samples_trained_head, sparse_embeddings;
    lora_config lora;
} model_config;

/* Whether the tensors have the same names, shapes and meaning. The sequence length and the number
 * of active experts may differ. */
bool model_has_same_tensors(const model_config *a, const model_config *b);

bool model_has_layer_norm(const model_config *config);
bool model_has_attention_bias(const model_config *config);
bool model_has_mlp_bias(const model_config *config);
int64_t model_hidden_dim(const model_config *config);
int64_t model_kv_heads(const model_config *config);
int64_t model_head_dim(const model_config *config);
int64_t model_max_positions(const model_config *config);
double model_norm_eps(const model_config *config);
rotary_speeds model_rope(const model_config *config);
rotary_speeds model_local_rope(const model_config *config);
int64_t model_window(const model_config *config);
int64_t model_ngram_rows(const model_config *config); /* 0 without n-grams */
/* The scores of attention are divided by its square root. */
int64_t model_score_divisor(const model_config *config);
/* The gates of a token's experts are divided by their sum. */
bool model_normalizes_gates(const model_config *config);

/* What may differ between the blocks of one model. */
typedef struct {
    int64_t window; /* a query sees itself and window - 1 keys before it; with 0, all before it */
    bool has_rope;
    bool has_local_rope; /* model_local_rope in place of model_rope */
} layer_options;
layer_options model_layer_options(const model_config *config, int64_t layer);
/* In any of its layers. */
bool model_uses_window(const model_config *config);

static inline precision_kind model_head_precision(const model_config *c) {
    return is_float8(c->precision) && !c->float8_head ? PRECISION_FP32 : c->precision;
}

/* Whether the head's gradients come from a sample of the vocabulary. The sample's noise is small
 * beside that of 8-bit products. */
static inline bool head_is_sampled(const model_config *c) {
    return may_use_int8(c->precision) && (c->lora.rank > 0 || c->samples_trained_head);
}

/* Of the activations in a block, apart from the residual stream. */
static inline orthic_dtype activation_dtype(const model_config *c) {
    return c->precision == PRECISION_BF16 || may_use_int8(c->precision) ? ORTHIC_BFLOAT16
                                                                        : ORTHIC_FLOAT32;
}

static inline int64_t model_ngrams_per_token(const model_config *c) {
    return max_i64(0, c->ngram_order - 1);
}

/* Whether the model's batches must have neither prefixes nor output rows. Experts are balanced over
 * all rows, and the layers of arch orthic take each sequence whole. */
static inline bool model_keeps_rows_apart(const model_config *c) {
    return c->n_expert > 0 || c->ngram_order > 0 || c->conv_kernel_size > 0 || c->value_embeddings;
}

/* The widths of q, of k or v, and of all three. */
static inline int64_t model_q_dim(const model_config *c) { return c->n_head * model_head_dim(c); }
static inline int64_t model_kv_dim(const model_config *c) {
    return model_kv_heads(c) * model_head_dim(c);
}
static inline int64_t model_qkv_dim(const model_config *c) {
    return model_q_dim(c) + 2 * model_kv_dim(c);
}
