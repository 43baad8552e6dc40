/* A family's descriptor: all that sets its models apart from those of other families. */
#pragma once

#include <math.h>
#include <stddef.h>

#include "model/config.h"
#include "model/families/list.h"

/* The parts of a model that have tensors of their own, as PyTorch's modules do. */
typedef enum {
    MODULE_EMBEDDING,
    MODULE_POSITIONS,
    MODULE_ATTENTION_NORM,
    MODULE_Q,
    MODULE_K,
    MODULE_V,
    MODULE_ATTENTION_OUT,
    MODULE_FEED_FORWARD_NORM,
    MODULE_GATE,
    MODULE_UP,
    MODULE_DOWN,
    MODULE_ROUTER,
    MODULE_EXPERT_UP,
    MODULE_EXPERT_DOWN,
    MODULE_FINAL_NORM,
    MODULE_HEAD,
    MODULE_COUNT
} module_kind;

/* A tensor is MODULE.weight or MODULE.bias. In a block that follows BLOCKS.N., and in an expert
 * BLOCKS.N.EXPERTS.M. */
typedef struct {
    const char *blocks, *experts;
    const char *modules[MODULE_COUNT]; /* a norm without a name has no gain and no bias */
    /* These concern model.safetensors, but not the optimizer's views of the weights. */
    bool joins_qkv;           /* q, k and v are one tensor, under the name of q, with one adapter */
    bool transposes_matrices; /* a block's matrices are [inputs, outputs] */
} tensor_naming;

/* The settings that only some families allow. */
enum {
    ALLOWS_NORM = 1 << 0,
    ALLOWS_EXPERTS = 1 << 1, /* only with relu^2, no gate and no biases */
    ALLOWS_KV_HEADS = 1 << 2,
    ALLOWS_HEAD_DIM = 1 << 3,
    ALLOWS_ATTENTION_BIAS = 1 << 4,
    ALLOWS_MLP_BIAS = 1 << 5,
    ALLOWS_ROPE = 1 << 6, /* rope_theta and the scaling, which config.json then holds too */
    ALLOWS_TYING = 1 << 7,
    ALLOWS_NORM_EPS = 1 << 8,
    ALLOWS_MAX_POSITIONS = 1 << 9,
};

/* A key of config.json, and its place in a model_config. */
typedef enum { KEY_COUNT, KEY_REAL, KEY_SWITCH } config_key_kind;
typedef struct {
    const char *name;
    size_t offset;
    config_key_kind kind;
    double preset;     /* if the key is absent or null; NAN refuses that */
    const char *alias; /* NULL, or a second name in transformers, which overrules the first */
} config_key;

#define ALIASED_KEY(key, other, member, type, value) \
    {.name = (key),                                  \
     .offset = offsetof(model_config, member),       \
     .kind = (type),                                 \
     .preset = (value),                              \
     .alias = (other)}
#define CONFIG_KEY(key, member, type, value) ALIASED_KEY(key, NULL, member, type, value)

/* A key that changes what a model computes, with the values that are supported, as JSON. */
typedef struct {
    const char *name, *values;
} fixed_key;

/* Lists end with {0}. */
typedef struct {
    /* transformers' class of the model, whose model_type is the family's name. NULL for a family
     * that transformers lacks: its file has the keys `arch` and `norm` instead. */
    const char *transformers_class;
    const config_key *keys;
    const fixed_key *fixed_keys;     /* may be NULL, like the next */
    const char *const *dropout_keys; /* written as 0, unless the model came with them */
} config_schema;

/* What may differ between the blocks of one model. */
typedef struct {
    int64_t window; /* a query sees itself and window - 1 keys before it; with 0, all before it */
} layer_options;

struct model_family {
    const char *name;

    activation_kind activation;
    bool is_gated;
    bool has_biases;            /* in every layer but the head; the norms are then LayerNorms */
    bool has_learned_positions; /* in place of the rotary embedding */
    bool has_qk_norm;           /* an RMSNorm of each head of q and k, after the rotary embedding */
    bool turns_clockwise;       /* the rotary embedding's direction */
    /* NULL gives every layer zeros. */
    layer_options (*options_of_layer)(const model_config *config, int64_t layer);

    unsigned allows; /* ALLOWS_ flags */
    double default_norm_eps;
    bool ties_by_default;

    config_schema config_file;
    tensor_naming tensors;
    struct {
        const char *architecture; /* NULL if llama.cpp lacks the family */
        bool pairs_neighbours;    /* its rotary embedding does there, so q and k are reordered */
    } gguf;
};

#define DECLARE_FAMILY(name) extern const model_family name##_family;
FOR_EACH_FAMILY(DECLARE_FAMILY)

/* "dion, llama, ...", as a constant. */
#define LISTED_FAMILY(name) ", " #name
#define FAMILY_NAMES (&FOR_EACH_FAMILY(LISTED_FAMILY)[2])

#define NUMBERED_FAMILY(name) FAMILY_NUMBER_##name,
enum { FOR_EACH_FAMILY(NUMBERED_FAMILY) FAMILY_COUNT };

/* By their place in the list, which is the value of the setting `arch`. */
const model_family *family_at(int index);
int family_index(const model_family *family);

static inline bool family_is_in_transformers(const model_family *family) {
    return family->config_file.transformers_class != NULL;
}

static inline layer_options model_layer_options(const model_config *c, int64_t layer) {
    return c->family->options_of_layer ? c->family->options_of_layer(c, layer) : (layer_options){0};
}
