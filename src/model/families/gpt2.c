/* transformers' GPT-2: GELU, LayerNorms, biases and learned positions. */
#include "model/families/family.h"

static const config_key keys[] = {
    CONFIG_KEY("vocab_size", vocab_size, KEY_COUNT, 50257),
    ALIASED_KEY("n_embd", "hidden_size", model_dim, KEY_COUNT, 768),
    CONFIG_KEY("n_inner", ffn_dim, KEY_COUNT, 0),
    ALIASED_KEY("n_layer", "num_hidden_layers", n_layer, KEY_COUNT, 12),
    ALIASED_KEY("n_head", "num_attention_heads", n_head, KEY_COUNT, 12),
    ALIASED_KEY("n_positions", "max_position_embeddings", max_positions, KEY_COUNT, 1024),
    CONFIG_KEY("sequence_length", sequence_length, KEY_COUNT, 0),
    CONFIG_KEY("layer_norm_epsilon", norm_eps, KEY_REAL, 1e-5),
    CONFIG_KEY("tie_word_embeddings", tie_word_embeddings, KEY_SWITCH, true),
    {0},
};

static const fixed_key fixed_keys[] = {
    {.name = "architectures", .values = "[\"GPT2LMHeadModel\"], [\"GPT2Model\"]"},
    {.name = "activation_function", .values = "\"gelu_new\", \"gelu_pytorch_tanh\", \"gelu_fast\""},
    {.name = "scale_attn_weights", .values = "true"},
    {.name = "scale_attn_by_inverse_layer_idx", .values = "false"},
    {.name = "add_cross_attention", .values = "false"},
    {.name = "pruned_heads", .values = "{}"},
    {0},
};

static const char *const dropout_keys[] = {"attn_pdrop", "embd_pdrop", "resid_pdrop", NULL};

const model_family gpt2_family = {
    .name = "gpt2",
    .activation = ACTIVATION_GELU,
    .has_biases = true,
    .has_learned_positions = true,
    /* The first three are accepted, and change nothing. */
    .allows = ALLOWS_NORM | ALLOWS_ATTENTION_BIAS | ALLOWS_MLP_BIAS | ALLOWS_TYING |
              ALLOWS_NORM_EPS | ALLOWS_MAX_POSITIONS,
    .default_norm_eps = 1e-5,
    .ties_by_default = true,
    .config_file = {.transformers_class = "GPT2LMHeadModel",
                    .keys = keys,
                    .fixed_keys = fixed_keys,
                    .dropout_keys = dropout_keys},
    .tensors = {.blocks = "transformer.h",
                .modules = {[MODULE_EMBEDDING] = "transformer.wte",
                            [MODULE_POSITIONS] = "transformer.wpe",
                            [MODULE_ATTENTION_NORM] = "ln_1",
                            [MODULE_Q] = "attn.c_attn",
                            [MODULE_K] = "attn.c_attn.k",
                            [MODULE_V] = "attn.c_attn.v",
                            [MODULE_ATTENTION_OUT] = "attn.c_proj",
                            [MODULE_FEED_FORWARD_NORM] = "ln_2",
                            [MODULE_UP] = "mlp.c_fc",
                            [MODULE_DOWN] = "mlp.c_proj",
                            [MODULE_FINAL_NORM] = "transformer.ln_f",
                            [MODULE_HEAD] = "lm_head"},
                .joins_qkv = true,
                .transposes_matrices = true},
    .gguf = {.architecture = "gpt2"},
};
