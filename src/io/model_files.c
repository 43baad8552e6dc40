#include "io/model_files.h"

#include <stdlib.h>
#include <string.h>

#include "io/document.h"
#include "io/files.h"

static const document_format config_format = {"orthic-model", 1, false};
static const char *const token_names[] = {"bytes", "raw_bytes", "ids"};
static const char *const norm_names[] = {"rms", "layer"};

#define ARCHITECTURE "dion"
#define CONFIG_LAYOUT "ss ss sI sI sI sI sI"

typedef orthic_status tensors_function(const char *path, const named_tensor *tensors, int64_t count,
                                       orthic_error *error);

static orthic_status transfer_weights(tensors_function *transfer, const char *folder,
                                      const model_config *config, float *weights,
                                      orthic_error *error) {
    const int64_t count = model_tensor_count(config);
    named_tensor *tensors = calloc((size_t)count, sizeof *tensors);
    if (!tensors)
        return OUT_OF_MEMORY(error, count * (int64_t)sizeof *tensors, "the list of tensors");
    for (int64_t i = 0; i < count; i++) {
        const model_tensor tensor = model_tensor_at(config, i);
        snprintf(tensors[i].name, sizeof tensors[i].name, "%s", tensor.name);
        tensors[i].tensor = orthic_matrix(weights + tensor.offset, tensor.rows, tensor.cols);
    }
    const orthic_status status =
        transfer(path_join(folder, MODEL_FILE).text, tensors, count, error);
    free(tensors);
    return status;
}

orthic_status model_save(const char *folder, const model_description *model, const float *weights,
                         orthic_error *error) {
    const model_config *c = &model->config;
    TRY(transfer_weights(safetensors_save, folder, c, (float *)weights, error));
    return document_write(
        path_join(folder, CONFIG_FILE).text, &config_format,
        json_pack("{" CONFIG_LAYOUT " ss sI sI sI}", "arch", ARCHITECTURE, "tokens",
                  token_names[model->tokens], "vocab_size", (json_int_t)c->vocab_size, "model_dim",
                  (json_int_t)c->model_dim, "n_layer", (json_int_t)c->n_layer, "n_head",
                  (json_int_t)c->n_head, "sequence_length", (json_int_t)c->sequence_length, "norm",
                  norm_names[c->norm], "ffn_dim", (json_int_t)model_hidden_dim(c), "n_expert",
                  (json_int_t)c->n_expert, "n_active_expert", (json_int_t)c->n_active_expert),
        error);
}

static orthic_status describe(json_t *document, model_description *model, orthic_error *error) {
    const char *arch, *tokens, *norm = norm_names[NORM_RMS];
    json_int_t vocab, width, layers, heads, length, hidden = 0, experts = 0, active = 0;
    json_error_t problem;
    if (json_unpack_ex(document, &problem, 0, "{" CONFIG_LAYOUT " s?s s?I s?I s?I}", "arch", &arch,
                       "tokens", &tokens, "vocab_size", &vocab, "model_dim", &width, "n_layer",
                       &layers, "n_head", &heads, "sequence_length", &length, "norm", &norm,
                       "ffn_dim", &hidden, "n_expert", &experts, "n_active_expert", &active) != 0)
        return FAIL(error, ORTHIC_BAD_DATA, "%s", problem.text);
    if (strcmp(arch, ARCHITECTURE) != 0)
        return FAIL(error, ORTHIC_BAD_DATA, "arch is '%s'; only " ARCHITECTURE " is known", arch);
    const norm_kind norm_is = strcmp(norm, norm_names[NORM_LAYER]) == 0 ? NORM_LAYER : NORM_RMS;
    if (strcmp(norm, norm_names[norm_is]) != 0)
        return FAIL(error, ORTHIC_BAD_DATA, "norm is '%s'; use rms or layer", norm);
    model->config =
        (model_config){vocab, width, layers, heads, length, norm_is, hidden, experts, active};
    for (int kind = 0; kind < COUNT_OF(token_names); kind++)
        if (strcmp(tokens, token_names[kind]) == 0) {
            model->tokens = (token_kind)kind;
            return model_config_check(&model->config, error) ? ORTHIC_BAD_DATA : ORTHIC_OK;
        }
    return FAIL(error, ORTHIC_BAD_DATA, "tokens is '%s'; use bytes, raw_bytes or ids", tokens);
}

orthic_status model_read_description(const char *folder, model_description *model,
                                     orthic_error *error) {
    const path_text path = path_join(folder, CONFIG_FILE);
    json_t *document;
    TRY(document_read(path.text, &config_format, &document, error));
    const orthic_status status = describe(document, model, error);
    json_decref(document);
    return error_prefix(error, status, "%s: ", path.text);
}

orthic_status model_read_weights(const char *folder, const model_config *config, float *weights,
                                 orthic_error *error) {
    return transfer_weights(safetensors_load, folder, config, weights, error);
}
