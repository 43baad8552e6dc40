/* A stored model: config.json and model.safetensors in one folder. */
#pragma once

#include "io/safetensors.h"
#include "model/model.h"

#define MODEL_FILE "model.safetensors"
#define CONFIG_FILE "config.json"

/* What a model's tokens stand for. */
typedef enum { TOKENS_TEXT_BYTES, TOKENS_RAW_BYTES, TOKENS_IDS } token_kind;

typedef struct {
    model_config config;
    token_kind tokens;
} model_description;

orthic_status model_save(const char *folder, const model_description *model, const float *weights,
                         orthic_error *error);

orthic_status model_read_description(const char *folder, model_description *model,
                                     orthic_error *error);
orthic_status model_read_weights(const char *folder, const model_config *config, float *weights,
                                 orthic_error *error);
