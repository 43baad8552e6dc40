/* transformers' Mistral: a Llama without biases, which may have a window in all layers. */
#include "model/families/llama_parts.h"

static const config_key keys[] = {
    LLAMA_SIZE_KEYS(32000, 4096, 32, 32, 8, 131072),
    CONFIG_KEY("intermediate_size", ffn_dim, KEY_COUNT, 14336),
    CONFIG_KEY("head_dim", head_dim, KEY_COUNT, 0),
    LLAMA_OPTION_KEYS(1e-6, 10000, false),
    CONFIG_KEY("sliding_window", sliding_window, KEY_COUNT_OR_NULL, 4096),
    {0},
};

static const fixed_key fixed_keys[] = {
    CLASSES_KEY("Mistral"),
    SILU_KEY,
    {0},
};

const model_family mistral_family = {
    .name = "mistral",
    .activation = ACTIVATION_SILU,
    .is_gated = true,
    .allows = LLAMA_ALLOWS | ALLOWS_HEAD_DIM | ALLOWS_WINDOW,
    .default_norm_eps = 1e-5,
    .config_file = {.transformers_class = "MistralForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys},
    .tensors = {.blocks = "model.layers", .modules = {LLAMA_MODULES}},
    .gguf = {.architecture = "llama",
             .pairs_neighbours = true,
             .has_rope_factors = true,
             .lacks = ALLOWS_WINDOW},
};
