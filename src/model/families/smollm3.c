/* transformers' SmolLM3: a Llama without the rotary embedding in some layers. */
#include "model/families/llama_parts.h"

static const config_key keys[] = {
    LLAMA_SIZE_KEYS(128256, 2048, 36, 16, 4, 32768),
    CONFIG_KEY("intermediate_size", ffn_dim, KEY_COUNT, 11008),
    CONFIG_KEY("head_dim", head_dim, KEY_COUNT, 0),
    LLAMA_OPTION_KEYS(1e-6, 2e6, true),
    CONFIG_KEY("attention_bias", attention_bias, KEY_SWITCH, false),
    CONFIG_KEY("mlp_bias", mlp_bias, KEY_SWITCH, false),
    CONFIG_KEY("sliding_window", sliding_window, KEY_COUNT_OR_NULL, 0),
    {0},
};

static const fixed_key fixed_keys[] = {
    CLASSES_KEY("SmolLM3"),
    SILU_KEY,
    {0},
};

const model_family smollm3_family = {
    .name = "smollm3",
    .activation = ACTIVATION_SILU,
    .is_gated = true,
    .allows = LLAMA_ALLOWS | ALLOWS_HEAD_DIM | ALLOWS_ATTENTION_BIAS | ALLOWS_MLP_BIAS |
              ALLOWS_WINDOW | ALLOWS_WINDOW_PATTERN | ALLOWS_ROPE_PATTERN,
    .default_norm_eps = 1e-6,
    .ties_by_default = true,
    .default_rope_pattern = "1110",
    .config_file = {.transformers_class = "SmolLM3ForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys,
                    .presets_pad_token = true,
                    .windows = WINDOW_WITHOUT_ROPE,
                    .has_window_switch = true},
    .tensors = {.blocks = "model.layers", .modules = {LLAMA_MODULES}},
    .gguf = {.architecture = "smollm3",
             .pairs_neighbours = true,
             .lacks =
                 ALLOWS_ATTENTION_BIAS | ALLOWS_MLP_BIAS | ALLOWS_WINDOW | ALLOWS_ROPE_PATTERN},
};
