/* transformers' Qwen2, also for Qwen2.5: a Llama with biases on q, k and v. */
#include "model/families/llama_parts.h"

static const config_key keys[] = {
    LLAMA_SIZE_KEYS(151936, 4096, 32, 32, 32, 32768),
    CONFIG_KEY("intermediate_size", ffn_dim, KEY_COUNT, 22016),
    CONFIG_KEY("head_dim", head_dim, KEY_COUNT, 0),
    LLAMA_OPTION_KEYS(1e-6, 10000, false),
    CONFIG_KEY("sliding_window", sliding_window, KEY_COUNT_OR_NULL, 4096),
    {0},
};

static const fixed_key fixed_keys[] = {
    CLASSES_KEY("Qwen2"),
    SILU_KEY,
    {0},
};

const model_family qwen2_family = {
    .name = "qwen2",
    .activation = ACTIVATION_SILU,
    .is_gated = true,
    .has_qkv_bias = true,
    .allows = LLAMA_ALLOWS | ALLOWS_HEAD_DIM | ALLOWS_WINDOW | ALLOWS_WINDOW_PATTERN,
    .default_norm_eps = 1e-6,
    .config_file = {.transformers_class = "Qwen2ForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys,
                    .windows = WINDOW_IN_LATE_LAYERS,
                    .has_window_switch = true},
    .tensors = {.blocks = "model.layers", .modules = {LLAMA_MODULES}},
    .gguf = {.architecture = "qwen2", .lacks = ALLOWS_HEAD_DIM | ALLOWS_WINDOW},
};
