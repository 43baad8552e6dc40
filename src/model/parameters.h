/* The parameter table: a model's weights and their gradients, and the layers that point to them. */
#pragma once

#include "model/families/family.h"
#include "ops/embedding_bag.h"
#include "ops/linear/adapter.h"

/* A tensor's group in the optimizer. An embedding that is tied to the head has ROLE_HEAD, and so
 * have that model's learned positions. */
typedef enum { ROLE_EMBEDDING, ROLE_MATRIX, ROLE_HEAD, ROLE_VECTOR, ROLE_COUNT } tensor_role;

enum { NO_LAYER = -1, MAX_PARTS = MAX_ADAPTED_RANGES };

typedef enum {
    PARAMETER_WEIGHT,
    PARAMETER_BIAS,
    PARAMETER_LORA_A,
    PARAMETER_LORA_B
} parameter_kind;

/* What follows the module in a name: "weight", or "lora_A.weight" as in PEFT. */
const char *parameter_suffix(parameter_kind kind);

/* The rows that one module has in a parameter. */
typedef struct {
    module_kind module;
    int64_t rows;
} parameter_part;

/* What a layer computes with. q, k and v are one parameter, as are gate and up, and a stack of
 * experts. */
typedef struct {
    char name[48];             /* the same in all families, such as "blocks.3.qkv.weight" */
    int64_t stack, rows, cols; /* `stack` is the experts, or 1; a vector is one column */
    orthic_dtype dtype;
    int32_t bits; /* above 0 if it is quantized, as in a `matrix`; each row is then whole groups */
    void *data;
    float *grad;          /* NULL if it is frozen */
    packed_weight packed; /* of a linear layer's weight, if packed_weights.h made copies */
    bool is_trainable;    /* known before there is memory */
    bool is_sparse;       /* an embedding table whose gradient, if it has one, has `touched` */
    uint8_t *touched;     /* as in a table_gradient */
    int64_t offset;       /* if trainable: in the table's `weights` and `grads` */

    tensor_role role;
    int64_t layer; /* or NO_LAYER */
    parameter_kind kind;
    parameter_part parts[MAX_PARTS]; /* of each matrix in the stack */
    int64_t part_count;
    int64_t first_tensor; /* the index of its first model_tensor */
} model_parameter;

static inline int64_t parameter_size(const model_parameter *p) {
    return p->stack * p->rows * p->cols;
}

/* [rows, cols], and a batch of those for a stack. */
static inline matrix weight_matrix(const model_parameter *p) {
    matrix weight =
        typed_rows(p->data, p->dtype, p->bits ? round_up(p->cols, QUANTIZED_GROUP) : p->cols);
    weight.step = p->rows * weight.row, weight.bits = p->bits;
    return weight;
}

static inline int64_t parameter_bytes(const model_parameter *p) {
    const int64_t count = p->stack * weight_matrix(p).step;
    return p->bits ? count / QUANTIZED_GROUP * quantized_group_bytes(p->bits)
                   : size_mul(count, dtype_bytes(p->dtype));
}

static inline bool is_adapter(const model_parameter *p) {
    return p->kind == PARAMETER_LORA_A || p->kind == PARAMETER_LORA_B;
}

/* Both return NULL for a parameter that the model lacks. values_of needs float32. */
static inline float *values_of(const model_parameter *p) { return p ? p->data : NULL; }
static inline float *grad_of(const model_parameter *p) { return p ? p->grad : NULL; }

static inline table_gradient table_gradient_of(const model_parameter *p, bool accumulate) {
    return (table_gradient){.values = p->grad, .touched = p->touched, .accumulate = accumulate};
}

/* A and B have a part for each module of the weight that is a target. */
typedef struct {
    model_parameter *a, *b; /* [parts * rank, inputs] and [the parts' outputs, rank]; or NULL */
    output_range ranges[MAX_PARTS]; /* the parts' rows in the weight */
    int64_t column; /* where its activations start among those of the block's adapters */
} layer_adapter;

typedef struct {
    model_parameter *weight, *bias; /* [outputs, inputs]; NULL or [outputs] */
    layer_adapter adapter;
} linear_layer;

typedef struct {
    model_parameter *gain, *bias; /* each NULL or [model_dim] */
    /* NULL, or [conv_kernel_size, model_dim]: of a short convolution after the norm. */
    model_parameter *conv;
} norm_layer;

typedef struct {
    norm_layer attention_norm, feed_forward_norm;
    norm_layer attention_post_norm, feed_forward_post_norm; /* each absent without its gain */
    model_parameter *q_gain, *k_gain; /* of their norms before the rotary embedding, or NULL */
    linear_layer qkv, attention_out;
    linear_layer router;   /* only in a mixture, whose next two are stacks */
    linear_layer up, down; /* `up` starts with the gate, if there is one */
    /* Which activations depend on a trainable parameter. The backward pass stops at the first that
     * does not. `middle` is the residual stream between attention and the feed-forward. */
    struct {
        bool input, attention_norm, qkv, middle, feed_forward_norm, hidden, output;
    } requires_grad;
    int64_t grads_start, grads_end; /* its range in the table's `grads` */
} block_layers;

/* Start from {0}. */
typedef struct {
    const model_family *family;
    model_parameter
        *items; /* their order fixes the tensors' indices, which seed the random draws */
    int64_t count, tensor_count;

    model_parameter *embedding, *positions, *ngrams; /* the last two may be NULL */
    /* NULL, or [n_layer * vocab_size, kv_dim]. Like all tables it comes before the blocks, so no
     * collective starts on its gradient before the backward pass has ended. */
    model_parameter *value_embeddings;
    block_layers *blocks;
    int64_t block_count;
    norm_layer final_norm;
    linear_layer head; /* a tied one has the embedding as its weight */

    /* The trainable parameters lie in order and without gaps in these, for the collectives. */
    float *weights, *grads;
    int64_t trainable_size;
    void *memory;        /* from parameter_table_allocate */
    void *packed_memory; /* from packed_weights_allocate */
    /* For batches with output rows, in place of that weight's own copy: q, and k with v. */
    packed_weight packed_last_qkv[2];
} parameter_table;

/* Lists the parameters of a config that passed its check. All are frozen, and have no memory.
 * Refuses adapters whose targets the model all lacks. */
orthic_status parameter_table_create(const model_config *config, parameter_table *table,
                                     orthic_error *error);
void parameter_table_destroy(parameter_table *table);

/* Makes trainable those that the filter accepts, or all if it is NULL, and freezes the others. Call
 * it before the table has memory. */
typedef bool parameter_filter(const model_parameter *p, void *user);
void parameter_table_set_trainable(parameter_table *table, parameter_filter *filter, void *user);
void parameter_table_freeze(parameter_table *table); /* all of them */

/* Takes the weights and the gradients from an arena; or from memory that the table owns. */
void parameter_table_lay_out(parameter_table *table, arena *memory);
orthic_status parameter_table_allocate(orthic_context *context, parameter_table *table,
                                       orthic_error *error);

/* Writes the zeros of sparse gradients, and flags all their rows, for a collective to sum them. */
void parameter_table_make_gradients_dense(const parameter_table *table);

/* The number of weights. */
int64_t model_parameter_count(const model_config *config);

/* The weights in the tables of the n-grams and of the value embeddings. */
int64_t model_extra_table_size(const model_config *config);

/* The sum of the ranks of one block's adapters. */
int64_t model_adapter_ranks(const model_config *config);

/* torchtitan's count for forward and backward: 6 per weight that a token meets after the embedding,
 * plus attention within any windows, without the discount of its causal mask. Adapters are left
 * out. */
double model_flops_per_token(const model_config *config);
