/* transformers' OLMoE: gated experts, and an RMSNorm over all of q and one over all of k. */
#include "model/families/llama_parts.h"

static const config_key keys[] = {
    LLAMA_SIZE_KEYS(50304, 2048, 16, 16, 0, 4096),
    CONFIG_KEY("intermediate_size", ffn_dim, KEY_COUNT, 2048),
    LLAMA_OPTION_KEYS(1e-5, 10000, false),
    CONFIG_KEY("attention_bias", attention_bias, KEY_SWITCH, false),
    MIXTURE_KEYS(64, 8, 0.01),
    {0},
};

static const fixed_key fixed_keys[] = {
    CLASSES_KEY("Olmoe"),
    SILU_KEY,
    {.name = "clip_qkv", .values = "null"},
    {0},
};

const model_family olmoe_family = {
    .name = "olmoe",
    .activation = ACTIVATION_SILU,
    .is_gated = true,
    .qk_norms_span_heads = true,
    .pools_balance = true,
    .allows = LLAMA_ALLOWS | ALLOWS_ATTENTION_BIAS | ALLOWS_EXPERTS | ALLOWS_GATE_RULE,
    .default_norm_eps = 1e-5,
    .config_file = {.transformers_class = "OlmoeForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys,
                    .presets_pad_token = true},
    .tensors = {.blocks = "model.layers",
                .experts = "mlp.experts",
                .modules = {MIXTURE_MODULES, QK_NORM_MODULES}},
    .gguf = {.architecture = "olmoe",
             .lacks = ALLOWS_KV_HEADS | ALLOWS_TYING | ALLOWS_ATTENTION_BIAS | ALLOWS_GATE_RULE},
};
