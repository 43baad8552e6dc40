/* transformers' Llama: SwiGLU, RMSNorms with gains, and grouped queries. */
#include "model/families/llama_parts.h"

static const config_key keys[] = {
    LLAMA_SIZE_KEYS(32000, 4096, 32, 32, 0, 2048),
    CONFIG_KEY("intermediate_size", ffn_dim, KEY_COUNT, 11008),
    CONFIG_KEY("head_dim", head_dim, KEY_COUNT, 0),
    LLAMA_OPTION_KEYS(1e-6, 10000, false),
    CONFIG_KEY("attention_bias", attention_bias, KEY_SWITCH, false),
    CONFIG_KEY("mlp_bias", mlp_bias, KEY_SWITCH, false),
    {0},
};

static const fixed_key fixed_keys[] = {
    {.name = "architectures",
     .values = "[\"LlamaForCausalLM\"], [\"LLaMAForCausalLM\"], [\"LlamaModel\"]"},
    SILU_KEY,
    {.name = "rope_interleaved", .values = "false"},
    {0},
};

const model_family llama_family = {
    .name = "llama",
    .activation = ACTIVATION_SILU,
    .is_gated = true,
    .allows = LLAMA_ALLOWS | ALLOWS_HEAD_DIM | ALLOWS_ATTENTION_BIAS | ALLOWS_MLP_BIAS,
    .default_norm_eps = 1e-5,
    .config_file = {.transformers_class = "LlamaForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys,
                    .heads_divide_width = true},
    .tensors = {.blocks = "model.layers", .modules = {LLAMA_MODULES}},
    .gguf = {.architecture = "llama", .pairs_neighbours = true, .has_rope_factors = true},
};
