/* The GPT of the Dion repository: relu^2, norms without gains, and a norm of q and k. */
#include "model/families/dion_parts.h"

static const config_key keys[] = {
    DION_SIZE_KEYS,
    CONFIG_KEY("n_expert", n_expert, KEY_COUNT, 0),
    CONFIG_KEY("n_active_expert", n_active_expert, KEY_COUNT, 0),
    {0},
};

const model_family dion_family = {
    .name = "dion",
    DION_LAYERS,
    .allows = ALLOWS_NORM | ALLOWS_EXPERTS,
    .normalizes_gates = true,
    .config_file = {.keys = keys},
    .tensors = {.blocks = "transformer.h",
                .experts = "mlp.experts",
                .modules = {DION_MODULES, [MODULE_ROUTER] = "mlp.router",
                            [MODULE_EXPERT_UP] = "c_fc", [MODULE_EXPERT_DOWN] = "c_proj"}},
};
