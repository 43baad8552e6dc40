/* An adapter's two JSON files: PEFT's adapter_config.json, and our record of its base. */
#pragma once

#include "formats/model_files.h"

/* `named` is NULL or empty, or the path that the user gave for the base. */
orthic_status adapter_find_base(const char *folder, const char *named, base_model *base,
                                orthic_error *error);

/* Gives the rank and alpha. Refuses any option of PEFT's that plain LoRA lacks. */
orthic_status adapter_config_read(const char *folder, lora_config *lora, orthic_error *error);

/* Both files, for config->lora. */
orthic_status adapter_config_write(const char *folder, const model_config *config,
                                   const base_model *base, orthic_error *error);
