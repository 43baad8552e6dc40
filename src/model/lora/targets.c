#include "model/lora/targets.h"

#include <stdio.h>
#include <string.h>

#define BIT(module) (1U << (module))

unsigned lora_all_targets(const model_config *c) {
    const unsigned attention = BIT(MODULE_Q) | BIT(MODULE_ATTENTION_OUT) |
                               (c->family->tensors.joins_qkv ? 0 : BIT(MODULE_K) | BIT(MODULE_V));
    if (c->n_expert > 0)
        return attention | BIT(MODULE_ROUTER) | BIT(MODULE_EXPERT_UP) | BIT(MODULE_EXPERT_DOWN) |
               (c->family->is_gated ? BIT(MODULE_EXPERT_GATE) : 0);
    return attention | BIT(MODULE_UP) | BIT(MODULE_DOWN) |
           (c->family->is_gated ? BIT(MODULE_GATE) : 0);
}

/* The modules whose name is this one, or ends with a dot and this one. */
static unsigned matches_of(const model_config *c, const char *name, size_t length) {
    unsigned found = 0;
    for (module_kind module = 0; module < MODULE_COUNT; module++) {
        const char *whole = c->family->tensors.modules[module];
        if (!(lora_all_targets(c) & BIT(module)) || strlen(whole) < length)
            continue;
        const char *end = whole + strlen(whole) - length;
        if (strncmp(end, name, length) == 0 && (end == whole || end[-1] == '.'))
            found |= BIT(module);
    }
    return found;
}

const char *lora_target_name(const model_config *c, unsigned targets, module_kind module) {
    const char *whole = c->family->tensors.modules[module], *dot = strrchr(whole, '.');
    return dot && !(matches_of(c, dot + 1, strlen(dot + 1)) & ~targets) ? dot + 1 : whole;
}

static target_names list_names(const model_config *c, unsigned targets, unsigned allowed) {
    target_names names = {.text = ""};
    for (module_kind module = 0; module < MODULE_COUNT; module++) {
        const size_t used = strlen(names.text);
        if (targets & BIT(module))
            snprintf(names.text + used, sizeof names.text - used, "%s%s", used ? "," : "",
                     lora_target_name(c, allowed | BIT(module), module));
    }
    return names;
}

target_names lora_targets_text(const model_config *c, unsigned targets) {
    return targets == lora_all_targets(c) ? (target_names){.text = ALL_LINEAR}
                                          : list_names(c, targets, targets);
}

orthic_status lora_targets_parse(const model_config *c, const char *names, unsigned *targets,
                                 orthic_error *error) {
    static const char between[] = ", []\"'";
    *targets = 0;
    for (const char *at = names + strspn(names, between); *at || !*targets;
         at += strspn(at, between)) {
        const size_t length = strcspn(at, between);
        const bool is_all = length == strlen(ALL_LINEAR) && strncmp(at, ALL_LINEAR, length) == 0;
        const unsigned found = is_all ? lora_all_targets(c) : matches_of(c, at, length);
        if (!found)
            return FAIL(error, ORTHIC_INVALID,
                        "lora_targets has '%.*s', which is no linear layer in this model's blocks; "
                        "it may be " ALL_LINEAR ", or some of %s",
                        (int)min_i64((int64_t)length, 80), at,
                        list_names(c, lora_all_targets(c), 0).text);
        *targets |= found, at += length;
    }
    return ORTHIC_OK;
}
