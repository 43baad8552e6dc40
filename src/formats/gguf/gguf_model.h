/* A model's sizes and weights in GGUF, under llama.cpp's names. */
#pragma once

#include "formats/gguf/gguf_header.h"
#include "model/parameters.h"

/* Of the matrices. Vectors, learned positions and routers stay float32. */
#define GGUF_TYPES "f16, bf16, q8_0, q4_0"
typedef enum { GGUF_F16, GGUF_BF16, GGUF_Q8_0, GGUF_Q4_0, GGUF_F32 } gguf_type;

/* Refuses a model that llama.cpp would compute differently. */
orthic_status gguf_add_model(gguf_header *h, const model_config *config, gguf_type type,
                             orthic_error *error);

/* Lists the table's float32 weights after the header's keys, and stages the file.
 * `unquantized` counts the matrices that are f16 because their rows are no whole blocks. */
orthic_status gguf_stage(const char *path, gguf_header *h, const orthic_context *context,
                         const model_config *config, const parameter_table *parameters,
                         gguf_type type, int64_t *unquantized, staged_file *file,
                         orthic_error *error);
