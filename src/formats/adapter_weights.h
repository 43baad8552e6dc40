/* adapter_model.safetensors: the matrices A and B of each adapter, under PEFT's names. */
#pragma once

#include "formats/model_files.h"

/* Sets lora->targets to the modules that the file has adapters for. */
orthic_status adapter_find_targets(const char *folder, const model_config *config,
                                   lora_config *lora, orthic_error *error);

/* The table's adapters must be the file's. */
orthic_status adapter_read(const char *folder, const parameter_table *parameters,
                           orthic_error *error);
orthic_status adapter_save(const char *folder, const parameter_table *parameters,
                           orthic_error *error);

/* Adds the file's adapters to the float32 weights of a table that has none. */
orthic_status adapter_merge(orthic_context *context, const char *folder, const model_config *config,
                            lora_config lora, const parameter_table *parameters,
                            orthic_error *error);
