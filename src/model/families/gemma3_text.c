/* transformers' Gemma 3 for text: norms on both sides of each sublayer and on q and k, a GELU
 * gate, and windows with a rotary base of their own in most layers. */
#include "model/families/llama_parts.h"

static const config_key keys[] = {
    LLAMA_SIZE_KEYS(262208, 2304, 26, 8, 4, 131072),
    CONFIG_KEY("intermediate_size", ffn_dim, KEY_COUNT, 9216),
    CONFIG_KEY("head_dim", head_dim, KEY_COUNT, 256),
    LLAMA_OPTION_KEYS(1e-6, 1e6, true),
    CONFIG_KEY("attention_bias", attention_bias, KEY_SWITCH, false),
    CONFIG_KEY("sliding_window", sliding_window, KEY_COUNT_OR_NULL, 4096),
    CONFIG_KEY("rope_local_base_freq", rope_local_theta, KEY_REAL, 10000),
    CONFIG_KEY("query_pre_attn_scalar", query_pre_attn_scalar, KEY_COUNT, 256),
    {0},
};

static const fixed_key fixed_keys[] = {
    {.name = "architectures", .values = "[\"Gemma3ForCausalLM\"], [\"Gemma3TextModel\"]"},
    {.name = "hidden_activation", .values = "\"gelu_pytorch_tanh\", \"gelu_new\", \"gelu_fast\""},
    {.name = "final_logit_softcapping", .values = "null"},
    {.name = "attn_logit_softcapping", .values = "null"},
    {.name = "use_bidirectional_attention", .values = "false"},
    {0},
};

const model_family gemma3_text_family = {
    .name = "gemma3_text",
    .activation = ACTIVATION_GELU,
    .is_gated = true,
    .gains_are_offsets = true,
    .scales_embedding = true,
    .allows = LLAMA_ALLOWS | ALLOWS_HEAD_DIM | ALLOWS_ATTENTION_BIAS | ALLOWS_WINDOW |
              ALLOWS_WINDOW_PATTERN | ALLOWS_LOCAL_ROPE | ALLOWS_SCORE_SCALE,
    .default_norm_eps = 1e-6,
    .ties_by_default = true,
    .default_window = 512,
    .default_window_pattern = "SSSSSL",
    .config_file = {.transformers_class = "Gemma3ForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys,
                    .presets_pad_token = true,
                    .heads_divide_width = true,
                    .windows = WINDOW_BUT_IN_EACH_NTH},
    .tensors = {.blocks = "model.layers",
                .modules = {LLAMA_TRUNK_MODULES, LLAMA_MLP_MODULES, QK_NORM_MODULES,
                            [MODULE_ATTENTION_POST_NORM] = "post_attention_layernorm",
                            [MODULE_FEED_FORWARD_NORM] = "pre_feedforward_layernorm",
                            [MODULE_FEED_FORWARD_POST_NORM] = "post_feedforward_layernorm"}},
    .gguf = {.architecture = "gemma3", .lacks = ALLOWS_ATTENTION_BIAS},
};
