/* The modules that get adapters, by the names that PEFT's target_modules takes. */
#pragma once

#include "base/error.h"
#include "model/families/family.h"

#define ALL_LINEAR "all-linear"

/* As lora_config's `targets`: the linear layers that the model's blocks have. */
unsigned lora_all_targets(const model_config *config);

/* `names` is ALL_LINEAR, or has commas or spaces between names such as q_proj or mlp.c_proj. */
orthic_status lora_targets_parse(const model_config *config, const char *names, unsigned *targets,
                                 orthic_error *error);

/* The shortest name of one of the targets that takes in no other module. */
const char *lora_target_name(const model_config *config, unsigned targets, module_kind module);

/* What lora_targets_parse reads as these. */
typedef struct {
    char text[256];
} target_names;
target_names lora_targets_text(const model_config *config, unsigned targets);
