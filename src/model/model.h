/* The transformer's shape and its parameters. All weights lie in one flat float32 array; gradients
 * and optimizer state use the same offsets. */
#pragma once

#include "base/context.h"

/* Within these, the weights of one block can be counted in 64 bits. */
enum {
    MAX_VOCAB_SIZE = 1 << 30,
    MAX_MODEL_DIM = 1 << 20,
    MAX_FFN_DIM = 1 << 22,
    MAX_LAYERS = 1 << 14,
    MAX_SEQUENCE_LENGTH = 1 << 24,
};

typedef enum { NORM_RMS, NORM_LAYER } norm_kind;

typedef struct {
    int64_t vocab_size, model_dim, n_layer, n_head, sequence_length;
    norm_kind norm;  /* of the residual stream; that of q and k is always RMSNorm */
    int64_t ffn_dim; /* of each expert, if there are any; 0 is 4 model_dim */
    int64_t n_expert, n_active_expert; /* 0 in a dense model */
} model_config;

/* In the order of memory: q, k and v are adjacent, and act as one matrix. A mixture has a router,
 * and the last two kinds once for each expert. */
typedef enum {
    BLOCK_Q,
    BLOCK_K,
    BLOCK_V,
    BLOCK_ATTENTION_OUT,
    BLOCK_ROUTER,
    BLOCK_UP,
    BLOCK_DOWN,
    BLOCK_TENSORS
} block_tensor;

typedef enum { ROLE_EMBEDDING, ROLE_MATRIX, ROLE_HEAD, ROLE_COUNT } tensor_role;

typedef struct {
    char name[64];
    int64_t rows, cols, offset;
    tensor_role role;
    bool is_output; /* it writes to the residual stream or the logits */
} model_tensor;

/* Refuses sizes that are out of range or do not fit together, naming the key. */
orthic_status model_config_check(const model_config *config, orthic_error *error);

static inline int64_t model_hidden_dim(const model_config *config) {
    return config->ffn_dim ? config->ffn_dim : 4 * config->model_dim;
}

/* With the same meaning too. The length and the number of active experts may differ. */
bool model_has_same_tensors(const model_config *a, const model_config *b);

/* Tensor 0 is the embedding, and the last one is the head. */
int64_t model_tensor_count(const model_config *config);
model_tensor model_tensor_at(const model_config *config, int64_t index);

int64_t model_block_offset(const model_config *config, int64_t layer, block_tensor tensor);
int64_t model_head_offset(const model_config *config);
int64_t model_parameter_count(const model_config *config);

/* torchtitan's count for forward and backward: 6 per weight that a token meets after the embedding,
 * plus attention without the discount of its mask. */
double model_flops_per_token(const model_config *config);

typedef enum {
    INIT_DION,        /* the embedding N(0, 1), the rest N(0, min(1, out / in) / in) */
    INIT_ZERO_OUTPUT, /* the same, with zeros in the tensors that are outputs */
} init_scheme;

void model_initialize(orthic_context *context, const model_config *config, init_scheme scheme,
                      uint64_t seed, float *weights);
