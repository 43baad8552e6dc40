/* A stored model: config.json, safetensors and any tokenizer in one folder. For a family that
 * Hugging Face's transformers has, it is a folder of that library. */
#pragma once

#include "files/safetensors.h"
#include "model/parameters.h"
#include "tokenizer/tokenizer_files.h"

#define MODEL_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"
#define CONFIG_FILE "config.json"

/* What a model's tokens stand for. */
typedef enum { TOKENS_TEXT_BYTES, TOKENS_RAW_BYTES, TOKENS_IDS, TOKENS_TOKENIZER } token_kind;

/* Start from {0}. */
typedef struct {
    model_config config;
    token_kind tokens;
    tokenizer_files tokenizer;
    orthic_error unread_vocab; /* why a vocab.json gave no tokenizer, if so */
    json_t *inherited;         /* NULL, or keys for transformers that config.json hands on */
} model_description;

/* Free the description after a failure too. */
orthic_status model_read_description(const char *folder, model_description *model,
                                     orthic_error *error);
void model_description_free(model_description *model);

/* Refuses the text at `path` if the model has no way to turn it into its tokens. */
orthic_status model_check_reads_text(const model_description *model, const char *path,
                                     orthic_error *error);

orthic_status model_read_weights(const char *folder, const parameter_table *parameters,
                                 orthic_error *error);

/* The files tell transformers to stop at the tokenizer's end-of-text token too. */
orthic_status model_save(const char *folder, const model_description *model,
                         const parameter_table *parameters, orthic_error *error);
