/* The GPT of the Dion repository: relu^2, norms without gains, and a norm of q and k. */
#include "model/families/family.h"

static const config_key keys[] = {
    CONFIG_KEY("vocab_size", vocab_size, KEY_COUNT, NAN),
    CONFIG_KEY("model_dim", model_dim, KEY_COUNT, NAN),
    CONFIG_KEY("n_layer", n_layer, KEY_COUNT, NAN),
    CONFIG_KEY("n_head", n_head, KEY_COUNT, NAN),
    CONFIG_KEY("sequence_length", sequence_length, KEY_COUNT, NAN),
    CONFIG_KEY("ffn_dim", ffn_dim, KEY_COUNT, 0),
    CONFIG_KEY("n_expert", n_expert, KEY_COUNT, 0),
    CONFIG_KEY("n_active_expert", n_active_expert, KEY_COUNT, 0),
    {0},
};

const model_family dion_family = {
    .name = "dion",
    .activation = ACTIVATION_RELU2,
    .norms_after_rope = true,
    .turns_clockwise = true,
    .allows = ALLOWS_NORM | ALLOWS_EXPERTS,
    .default_norm_eps = 0x1p-23,
    .normalizes_gates = true,
    .config_file = {.keys = keys},
    .tensors = {.blocks = "transformer.h",
                .experts = "mlp.experts",
                .modules = {[MODULE_EMBEDDING] = "transformer.wte",
                            [MODULE_Q] = "attn.c_q",
                            [MODULE_K] = "attn.c_k",
                            [MODULE_V] = "attn.c_v",
                            [MODULE_ATTENTION_OUT] = "attn.c_proj",
                            [MODULE_UP] = "mlp.c_fc",
                            [MODULE_DOWN] = "mlp.c_proj",
                            [MODULE_ROUTER] = "mlp.router",
                            [MODULE_EXPERT_UP] = "c_fc",
                            [MODULE_EXPERT_DOWN] = "c_proj",
                            [MODULE_HEAD] = "lm_head"}},
};
