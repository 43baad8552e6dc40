/* transformers' Qwen3-MoE: a Qwen3 with gated experts in every block. */
#include "model/families/llama_parts.h"

static const config_key keys[] = {
    LLAMA_SIZE_KEYS(151936, 2048, 24, 32, 4, 32768),
    CONFIG_KEY("moe_intermediate_size", ffn_dim, KEY_COUNT, 768),
    CONFIG_KEY("head_dim", head_dim, KEY_COUNT, 0),
    LLAMA_OPTION_KEYS(1e-6, 10000, false),
    CONFIG_KEY("attention_bias", attention_bias, KEY_SWITCH, false),
    CONFIG_KEY("sliding_window", sliding_window, KEY_COUNT_OR_NULL, 4096),
    MIXTURE_KEYS(128, 8, 0.001),
    {0},
};

static const fixed_key fixed_keys[] = {
    CLASSES_KEY("Qwen3Moe"),
    SILU_KEY,
    {.name = "decoder_sparse_step", .values = "1"},
    {.name = "mlp_only_layers", .values = "[]"},
    {0},
};

const model_family qwen3_moe_family = {
    .name = "qwen3_moe",
    .activation = ACTIVATION_SILU,
    .is_gated = true,
    .pools_balance = true,
    .allows = LLAMA_ALLOWS | ALLOWS_HEAD_DIM | ALLOWS_ATTENTION_BIAS | ALLOWS_WINDOW |
              ALLOWS_EXPERTS | ALLOWS_GATE_RULE,
    .default_norm_eps = 1e-6,
    .normalizes_gates = true,
    .config_file = {.transformers_class = "Qwen3MoeForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys,
                    .has_window_switch = true},
    .tensors = {.blocks = "model.layers",
                .experts = "mlp.experts",
                .modules = {MIXTURE_MODULES, QK_NORM_MODULES}},
    .gguf = {.architecture = "qwen3moe",
             .lacks = ALLOWS_ATTENTION_BIAS | ALLOWS_WINDOW | ALLOWS_GATE_RULE},
};
