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
    MODULE_Q_NORM,
    MODULE_K_NORM,
    MODULE_ATTENTION_OUT,
    MODULE_ATTENTION_POST_NORM,
    MODULE_FEED_FORWARD_NORM,
    MODULE_GATE,
    MODULE_UP,
    MODULE_DOWN,
    MODULE_ROUTER,
    MODULE_EXPERT_GATE,
    MODULE_EXPERT_UP,
    MODULE_EXPERT_DOWN,
    MODULE_FEED_FORWARD_POST_NORM,
    MODULE_FINAL_NORM,
    MODULE_HEAD,
    MODULE_NGRAMS,
    MODULE_VALUE_EMBEDDINGS,
    MODULE_ATTENTION_CONV,
    MODULE_FEED_FORWARD_CONV,
    MODULE_COUNT
} module_kind;

static inline bool is_expert_module(module_kind module) {
    return module == MODULE_EXPERT_GATE || module == MODULE_EXPERT_UP ||
           module == MODULE_EXPERT_DOWN;
}

static inline bool is_conv_module(module_kind module) {
    return module == MODULE_ATTENTION_CONV || module == MODULE_FEED_FORWARD_CONV;
}

/* A tensor is MODULE.weight or MODULE.bias. In a block that follows BLOCKS.N., and in an expert
 * BLOCKS.N.EXPERTS.M. */
typedef struct {
    const char *blocks, *experts;
    /* A norm before a sublayer or the head has no gain and no bias unless it has a name. The norms
     * of q and k, and the post-norms of the sublayers' outputs, exist only with a name. */
    const char *modules[MODULE_COUNT];
    /* These concern model.safetensors, but not the optimizer's views of the weights. */
    bool joins_qkv;           /* q, k and v are one tensor, under the name of q, with one adapter */
    bool transposes_matrices; /* a block's matrices are [inputs, outputs] */
} tensor_naming;

/* The settings that only some families allow. */
enum {
    ALLOWS_NORM = 1 << 0,
    ALLOWS_EXPERTS = 1 << 1, /* only without biases in the feed-forward */
    ALLOWS_KV_HEADS = 1 << 2,
    ALLOWS_HEAD_DIM = 1 << 3,
    ALLOWS_ATTENTION_BIAS = 1 << 4,
    ALLOWS_MLP_BIAS = 1 << 5,
    ALLOWS_ROPE = 1 << 6, /* rope_theta and the scaling, which config.json then holds too */
    ALLOWS_TYING = 1 << 7,
    ALLOWS_NORM_EPS = 1 << 8,
    ALLOWS_MAX_POSITIONS = 1 << 9,
    ALLOWS_WINDOW = 1 << 10,
    ALLOWS_WINDOW_PATTERN = 1 << 11,
    ALLOWS_ROPE_PATTERN = 1 << 12,
    ALLOWS_LOCAL_ROPE = 1 << 13, /* the layers with a window have their own base, and no scaling */
    ALLOWS_SCORE_SCALE = 1 << 14,
    ALLOWS_GATE_RULE = 1 << 15,
    ALLOWS_NGRAMS = 1 << 16,
    ALLOWS_CONVOLUTION = 1 << 17, /* only without experts, and with norms that have no gains */
    ALLOWS_VALUE_EMBEDDINGS = 1 << 18,
};

/* A key of config.json, and its place in a model_config. */
typedef enum {
    KEY_COUNT,
    KEY_COUNT_OR_NULL, /* null is 0, whatever the preset */
    KEY_REAL,          /* above 0 */
    KEY_WEIGHT,        /* a real number that may be 0 */
    KEY_SWITCH,
    KEY_GATE_RULE, /* a switch, for a gate_rule */
} config_key_kind;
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

/* Which layers have the window, if config.json has no layer_types. */
typedef enum {
    WINDOW_IN_ALL_LAYERS,
    WINDOW_IN_LATE_LAYERS,  /* from max_window_layers on */
    WINDOW_WITHOUT_ROPE,    /* in those that lack the rotary embedding */
    WINDOW_BUT_IN_EACH_NTH, /* by sliding_window_pattern */
} window_rule;

/* Lists end with {0}. */
typedef struct {
    /* transformers' class of the model, whose model_type is the family's name. NULL for a family
     * that transformers lacks: its file has the keys `arch` and `norm` instead. */
    const char *transformers_class;
    const config_key *keys;
    const fixed_key *fixed_keys;     /* may be NULL, like the next */
    const char *const *dropout_keys; /* written as 0, unless the model came with them */
    bool presets_pad_token;          /* to an id that another vocabulary may lack */
    bool heads_divide_width;         /* or transformers refuses the file, even with a head_dim */
    window_rule windows;
    bool has_window_switch; /* sliding_window counts only with use_sliding_window */
} config_schema;

struct model_family {
    const char *name;

    activation_kind activation;
    bool is_gated;
    bool has_biases;            /* in every layer but the head; the norms are then LayerNorms */
    bool has_learned_positions; /* in place of the rotary embedding */
    bool has_qkv_bias;          /* whatever attention_bias says, which also covers the output */
    bool norms_after_rope;      /* an RMSNorm without a gain, of each head of q and k */
    bool qk_norms_span_heads;   /* the named ones take all of q and all of k, not each head */
    bool gains_are_offsets;     /* a norm multiplies by 1 + its weight */
    bool scales_embedding;      /* by the square root of the width */
    bool turns_clockwise;       /* the rotary embedding's direction */
    bool pools_balance; /* one balance loss for a micro-batch, not one per layer and sequence */

    unsigned allows; /* ALLOWS_ flags */
    double default_norm_eps;
    bool ties_by_default, normalizes_gates;
    int64_t default_window;
    const char *default_window_pattern, *default_rope_pattern; /* NULL marks every layer */

    config_schema config_file;
    tensor_naming tensors;
    struct {
        const char *architecture; /* NULL if llama.cpp lacks the family */
        bool pairs_neighbours;    /* its rotary embedding does, so export reorders q and k */
        bool has_rope_factors;    /* which Llama 3's scaling needs */
        unsigned lacks;           /* the ALLOWS_ flags whose settings must keep their defaults */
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
