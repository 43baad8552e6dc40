/* The transformer's parameters. All weights lie in one flat float32 array; gradients use the same
 * offsets. */
#pragma once

#include "model/config.h"

/* In the order of memory, where those of a block repeat for each layer. A model has some of them.
 * q, k and v act as one matrix, as do gate and up, and likewise their biases. A mixture has up and
 * down once for each expert. */
typedef enum {
    TENSOR_EMBEDDING,
    TENSOR_POSITIONS,

    BLOCK_Q,
    BLOCK_K,
    BLOCK_V,
    BLOCK_ATTENTION_OUT,
    BLOCK_ROUTER,
    BLOCK_GATE,
    BLOCK_UP,
    BLOCK_DOWN,
    BLOCK_Q_BIAS,
    BLOCK_K_BIAS,
    BLOCK_V_BIAS,
    BLOCK_ATTENTION_OUT_BIAS,
    BLOCK_GATE_BIAS,
    BLOCK_UP_BIAS,
    BLOCK_DOWN_BIAS,
    BLOCK_ATTENTION_GAIN,
    BLOCK_ATTENTION_SHIFT,
    BLOCK_MLP_GAIN,
    BLOCK_MLP_SHIFT,

    TENSOR_FINAL_GAIN,
    TENSOR_FINAL_SHIFT,
    TENSOR_HEAD,
    TENSOR_KINDS
} tensor_kind;

/* Which group of the optimizer. A tied embedding counts as the head, and takes the positions along.
 */
typedef enum { ROLE_EMBEDDING, ROLE_MATRIX, ROLE_HEAD, ROLE_VECTOR, ROLE_COUNT } tensor_role;

typedef struct {
    char name[64];
    int64_t rows, cols, offset; /* a vector is one column */
    tensor_role role;
    tensor_kind kind;
} model_tensor;

/* With the same meaning too. The length and the number of active experts may differ. */
bool model_has_same_tensors(const model_config *a, const model_config *b);

int64_t model_tensor_count(const model_config *config);
model_tensor model_tensor_at(const model_config *config, int64_t index);
int64_t model_parameter_count(const model_config *config);

bool model_has(const model_config *config, tensor_kind kind);
/* Where the tensor lies, or would. The layer counts only for those of a block. */
int64_t model_offset(const model_config *config, int64_t layer, tensor_kind kind);

/* torchtitan's count for forward and backward: 6 per weight that a token meets after the embedding,
 * plus attention without the discount of its mask. */
double model_flops_per_token(const model_config *config);

/* Gains start at 1, and biases at 0. */
typedef enum {
    INIT_DION,        /* an untied embedding N(0, 1), the rest N(0, min(1, out / in) / in) */
    INIT_ZERO_OUTPUT, /* the same, with zeros in an untied head and what writes to the stream */
    INIT_GPT2,        /* deviation 0.02, over the root of 2 n_layer in what writes to the stream */
} init_scheme;

void model_initialize(orthic_context *context, const model_config *config, init_scheme scheme,
                      uint64_t seed, float *weights);
