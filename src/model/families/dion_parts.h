/* What Dion's GPT shares with the family that builds on it. */
#pragma once

#include "model/families/family.h"

// clang-format off
#define DION_SIZE_KEYS \
    CONFIG_KEY("vocab_size", vocab_size, KEY_COUNT, NAN), \
    CONFIG_KEY("model_dim", model_dim, KEY_COUNT, NAN), \
    CONFIG_KEY("n_layer", n_layer, KEY_COUNT, NAN), \
    CONFIG_KEY("n_head", n_head, KEY_COUNT, NAN), \
    CONFIG_KEY("sequence_length", sequence_length, KEY_COUNT, NAN), \
    CONFIG_KEY("ffn_dim", ffn_dim, KEY_COUNT, 0)

#define DION_LAYERS \
    .activation = ACTIVATION_RELU2, \
    .norms_after_rope = true, \
    .turns_clockwise = true, \
    .default_norm_eps = 0x1p-23

#define DION_MODULES \
    [MODULE_EMBEDDING] = "transformer.wte", \
    [MODULE_Q] = "attn.c_q", \
    [MODULE_K] = "attn.c_k", \
    [MODULE_V] = "attn.c_v", \
    [MODULE_ATTENTION_OUT] = "attn.c_proj", \
    [MODULE_UP] = "mlp.c_fc", \
    [MODULE_DOWN] = "mlp.c_proj", \
    [MODULE_HEAD] = "lm_head"
// clang-format on
