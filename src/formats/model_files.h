/* A stored model: config.json, safetensors and any tokenizer in one folder. For a family that
 * Hugging Face's transformers has, it is a folder of that library. Or it is PEFT's adapter, which
 * names such a folder as its base. */
#pragma once

#include "files/safetensors.h"
#include "model/parameters.h"
#include "tokenizer/tokenizer_files.h"

#define MODEL_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"
#define CONFIG_FILE "config.json"
#define ADAPTER_FILE "adapter_model.safetensors"
#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define BASE_FILE "base_model.json"

static inline bool is_adapter_folder(const char *folder) {
    return path_exists(path_join(folder, ADAPTER_CONFIG_FILE).text);
}

/* The model that an adapter is for. */
typedef struct {
    path_text folder;
    bool is_at_fault; /* for the last failure of model_read_weights */
    bool has_fingerprint;
    uint64_t fingerprint;
    uint64_t options; /* the checksum of what its config.json decides beside the tensors' shapes */
} base_model;

/* What a model's tokens stand for. */
typedef enum { TOKENS_TEXT_BYTES, TOKENS_RAW_BYTES, TOKENS_IDS, TOKENS_TOKENIZER } token_kind;

/* Start from {0}. */
typedef struct {
    model_config config;
    token_kind tokens;
    tokenizer_files tokenizer;
    orthic_error unread_vocab; /* why a vocab.json gave no tokenizer, if so */
    json_t *inherited;         /* NULL, or keys for transformers that config.json hands on */
    lora_config adapter;       /* that the folder holds; config.lora is the run's */
    base_model base;           /* if either has a rank */
} model_description;

static inline const char *model_weights_file(const model_description *model) {
    return model->config.lora.rank > 0 ? ADAPTER_FILE : MODEL_FILE;
}

/* Without its config, an adapter's weights would be taken for a whole model's. */
static inline bool model_is_missing_from(const char *folder, bool is_adapter) {
    return is_adapter
               ? !path_exists(path_join(folder, ADAPTER_FILE).text) || !is_adapter_folder(folder)
               : !path_exists(path_join(folder, MODEL_FILE).text);
}

/* `base` is NULL or empty, or says where an adapter's base is now. Free the description after a
 * failure too. */
orthic_status model_read_description(const char *folder, const char *base, model_description *model,
                                     orthic_error *error);
/* For base_model's `options`. */
uint64_t model_options_checksum(const model_config *config);
void model_description_free(model_description *model);

/* Refuses the text at `path` if the model has no way to turn it into its tokens. */
orthic_status model_check_reads_text(const model_description *model, const char *path,
                                     orthic_error *error);

/* The table is that of model->config. If it has no adapters, the folder's is merged into the
 * weights; if only the table has some, they stay as they are. Checks or notes the base's
 * fingerprint. */
orthic_status model_read_weights(orthic_context *context, const char *folder,
                                 model_description *model, const parameter_table *parameters,
                                 orthic_error *error);

/* `exported` comes from export_description. With config.lora, it saves the adapters alone. */
orthic_status model_save(const char *folder, const model_description *exported,
                         const base_model *base, const parameter_table *parameters,
                         orthic_error *error);
