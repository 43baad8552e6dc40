/* What the descriptors of Llama and of its descendants have in common. */
#pragma once

#include "model/families/family.h"

enum {
    LLAMA_ALLOWS = ALLOWS_KV_HEADS | ALLOWS_ROPE | ALLOWS_TYING | ALLOWS_NORM_EPS |
    ALLOWS_MAX_POSITIONS
};

// clang-format off

/* The arguments are transformers' defaults. */
#define LLAMA_SIZE_KEYS(vocabulary, width, layers, heads, kv_heads, positions)     \
    CONFIG_KEY("vocab_size", vocab_size, KEY_COUNT, vocabulary),                   \
    CONFIG_KEY("hidden_size", model_dim, KEY_COUNT, width),                        \
    CONFIG_KEY("num_hidden_layers", n_layer, KEY_COUNT, layers),                   \
    CONFIG_KEY("num_attention_heads", n_head, KEY_COUNT, heads),                   \
    CONFIG_KEY("num_key_value_heads", n_kv_head, KEY_COUNT_OR_NULL, kv_heads),     \
    CONFIG_KEY("max_position_embeddings", max_positions, KEY_COUNT, positions),    \
    CONFIG_KEY("sequence_length", sequence_length, KEY_COUNT, 0)

#define LLAMA_OPTION_KEYS(epsilon, base, is_tied)                                  \
    CONFIG_KEY("rms_norm_eps", norm_eps, KEY_REAL, epsilon),                       \
    CONFIG_KEY("rope_theta", rope.theta, KEY_REAL, base),                          \
    CONFIG_KEY("tie_word_embeddings", tie_word_embeddings, KEY_SWITCH, is_tied)

#define MIXTURE_KEYS(experts, active, weight)                                      \
    ALIASED_KEY("num_experts", "num_local_experts", n_expert, KEY_COUNT, experts), \
    CONFIG_KEY("num_experts_per_tok", n_active_expert, KEY_COUNT, active),         \
    CONFIG_KEY("norm_topk_prob", norm_topk_prob, KEY_GATE_RULE, false),            \
    CONFIG_KEY("router_aux_loss_coef", balance_loss_weight, KEY_WEIGHT, weight)

#define SILU_KEY {.name = "hidden_act", .values = "\"silu\", \"swish\""}
/* With the head or without, by the start of the classes' names. */
#define CLASSES_KEY(start) \
    {.name = "architectures", .values = "[\"" start "ForCausalLM\"], [\"" start "Model\"]"}

/* All but the feed-forward and its norm. */
#define LLAMA_TRUNK_MODULES                         \
    [MODULE_EMBEDDING] = "model.embed_tokens",      \
    [MODULE_ATTENTION_NORM] = "input_layernorm",    \
    [MODULE_Q] = "self_attn.q_proj",                \
    [MODULE_K] = "self_attn.k_proj",                \
    [MODULE_V] = "self_attn.v_proj",                \
    [MODULE_ATTENTION_OUT] = "self_attn.o_proj",    \
    [MODULE_FINAL_NORM] = "model.norm",             \
    [MODULE_HEAD] = "lm_head"

#define LLAMA_MLP_MODULES                           \
    [MODULE_GATE] = "mlp.gate_proj",                \
    [MODULE_UP] = "mlp.up_proj",                    \
    [MODULE_DOWN] = "mlp.down_proj"

#define LLAMA_MODULES \
    LLAMA_TRUNK_MODULES, LLAMA_MLP_MODULES, [MODULE_FEED_FORWARD_NORM] = "post_attention_layernorm"

#define QK_NORM_MODULES [MODULE_Q_NORM] = "self_attn.q_norm", [MODULE_K_NORM] = "self_attn.k_norm"

#define MIXTURE_MODULES                                         \
    LLAMA_TRUNK_MODULES,                                        \
    [MODULE_FEED_FORWARD_NORM] = "post_attention_layernorm",    \
    [MODULE_ROUTER] = "mlp.gate",                               \
    [MODULE_EXPERT_GATE] = "gate_proj",                         \
    [MODULE_EXPERT_UP] = "up_proj",                             \
    [MODULE_EXPERT_DOWN] = "down_proj"

// clang-format on
