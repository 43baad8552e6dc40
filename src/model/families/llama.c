/* transformers' Llama: SwiGLU, RMSNorms with gains, and grouped queries. */
#include "model/families/family.h"

static const config_key keys[] = {
    CONFIG_KEY("vocab_size", vocab_size, KEY_COUNT, 32000),
    CONFIG_KEY("hidden_size", model_dim, KEY_COUNT, 4096),
    CONFIG_KEY("intermediate_size", ffn_dim, KEY_COUNT, 11008),
    CONFIG_KEY("num_hidden_layers", n_layer, KEY_COUNT, 32),
    CONFIG_KEY("num_attention_heads", n_head, KEY_COUNT, 32),
    CONFIG_KEY("num_key_value_heads", n_kv_head, KEY_COUNT, 0),
    CONFIG_KEY("head_dim", head_dim, KEY_COUNT, 0),
    CONFIG_KEY("max_position_embeddings", max_positions, KEY_COUNT, 2048),
    CONFIG_KEY("sequence_length", sequence_length, KEY_COUNT, 0),
    CONFIG_KEY("rms_norm_eps", norm_eps, KEY_REAL, 1e-6),
    CONFIG_KEY("rope_theta", rope.theta, KEY_REAL, 10000),
    CONFIG_KEY("tie_word_embeddings", tie_word_embeddings, KEY_SWITCH, false),
    CONFIG_KEY("attention_bias", attention_bias, KEY_SWITCH, false),
    CONFIG_KEY("mlp_bias", mlp_bias, KEY_SWITCH, false),
    {0},
};

static const fixed_key fixed_keys[] = {
    {.name = "architectures",
     .values = "[\"LlamaForCausalLM\"], [\"LLaMAForCausalLM\"], [\"LlamaModel\"]"},
    {.name = "hidden_act", .values = "\"silu\", \"swish\""},
    {.name = "rope_interleaved", .values = "false"},
    {.name = "partial_rotary_factor", .values = "1, 1.0"},
    {0},
};

const model_family llama_family = {
    .name = "llama",
    .activation = ACTIVATION_SILU,
    .is_gated = true,
    .allows = ALLOWS_KV_HEADS | ALLOWS_HEAD_DIM | ALLOWS_ATTENTION_BIAS | ALLOWS_MLP_BIAS |
              ALLOWS_ROPE | ALLOWS_TYING | ALLOWS_NORM_EPS | ALLOWS_MAX_POSITIONS,
    .default_norm_eps = 1e-5,
    .config_file = {.transformers_class = "LlamaForCausalLM",
                    .keys = keys,
                    .fixed_keys = fixed_keys},
    .tensors = {.blocks = "model.layers",
                .modules = {[MODULE_EMBEDDING] = "model.embed_tokens",
                            [MODULE_ATTENTION_NORM] = "input_layernorm",
                            [MODULE_Q] = "self_attn.q_proj",
                            [MODULE_K] = "self_attn.k_proj",
                            [MODULE_V] = "self_attn.v_proj",
                            [MODULE_ATTENTION_OUT] = "self_attn.o_proj",
                            [MODULE_FEED_FORWARD_NORM] = "post_attention_layernorm",
                            [MODULE_GATE] = "mlp.gate_proj",
                            [MODULE_UP] = "mlp.up_proj",
                            [MODULE_DOWN] = "mlp.down_proj",
                            [MODULE_FINAL_NORM] = "model.norm",
                            [MODULE_HEAD] = "lm_head"}},
    .gguf = {.architecture = "llama", .pairs_neighbours = true},
};
