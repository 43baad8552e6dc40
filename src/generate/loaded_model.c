#include "generate/loaded_model.h"

#include <stdlib.h>
#include <string.h>

#include "data/chat/template_sources.h"
#include "formats/model_folder.h"
#include "formats/run_layout.h"
#include "generate/memory_check.h"
#include "model/config_check.h"
#include "model/inference_weights.h"
#include "settings/options.h"
#include "settings/shared_help.h"

orthic_status model_check(const orthic_model *model, orthic_error *error) {
    return model ? ORTHIC_OK
                 : FAIL(error, ORTHIC_INVALID, "model is NULL; get one from orthic_model_open");
}

orthic_status model_make_transformer(orthic_model *model, const transformer_request *request,
                                     transformer **net, orthic_error *error) {
    TRY(check_memory(transformer_bytes(request, model->context->threads), "the activations",
                     "lower sequence_length", error));
    return transformer_create(model->context, request, &model->parameters, net, error);
}

static const json_t *run_setting(const orthic_model *model, const char *key) {
    return json_object_get(json_object_get(model->run_state, "settings"), key);
}

const char *model_run_setting(const orthic_model *model, const char *key) {
    const char *text = json_string_value(run_setting(model, key));
    return text ? text : "";
}

int64_t model_template_date(const orthic_model *model) {
    return template_date(json_integer_value(json_object_get(model->run_state, "template_date")));
}

orthic_status model_open_codec(orthic_model *model, orthic_error *error) {
    if (model->codec.model)
        return ORTHIC_OK;
    const orthic_status status = codec_open(&model->description, &model->codec, error);
    if (status != ORTHIC_OK)
        codec_close(&model->codec);
    return status;
}

orthic_status model_open_format(orthic_model *model, orthic_error *error) {
    if (model->format.vocab_size)
        return ORTHIC_OK;
    TRY(model_check_reads_text(&model->description, "a conversation", error));
    const orthic_status status = chat_format_open(
        &model->description.tokenizer, codec_tokenizer(&model->codec),
        model->description.config.vocab_size, model_template_date(model), &model->format, error);
    if (status != ORTHIC_OK) {
        chat_format_close(&model->format);
        model->format = (chat_format){0};
    }
    return status;
}

/* A broken template counts, and is refused where it is used. */
static orthic_status look_for_template(orthic_model *model, orthic_error *error) {
    template_sources sources = {0};
    orthic_error problem;
    const orthic_status status =
        template_sources_read(&model->description.tokenizer, &sources, &problem);
    model->has_template = status != ORTHIC_OK || sources.file;
    template_sources_free(&sources);
    return status == ORTHIC_NO_MEMORY ? FAIL(error, status, "%s", problem.message) : ORTHIC_OK;
}

static orthic_status describe(orthic_model *model, const char *path,
                              const orthic_model_options *options, path_text *folder,
                              orthic_error *error) {
    model_description *description = &model->description;
    TRY(orthic_context_create(options->context, &model->context, error));
    TRY(model_folder_find(path, folder, error));
    TRY(model_read_description(folder->text, options->base, description, error));
    TRY(run_state_peek(folder->text, &model->run_state, error));
    description->tokenizer.follows_release_0_1 =
        data_rules_of(model->run_state) == DATA_RULES_OF_0_1;
    const int64_t length = json_integer_value(run_setting(model, "sequence_length"));
    if (description->adapter.rank > 0 && length > 0)
        description->config.sequence_length = length; /* not the base's */
    TRY(model_config_check(&description->config, error));
    return look_for_template(model, error);
}

orthic_status model_open_description(const char *path, const orthic_model_options *options,
                                     orthic_model **model, path_text *folder, orthic_error *error) {
    if (!path || strlen(path) >= OPTION_PATH_BYTES)
        return FAIL(error, ORTHIC_INVALID, "%s", path ? "the path is too long" : "path is NULL");
    *model = calloc(1, sizeof **model);
    if (!*model)
        return OUT_OF_MEMORY(error, (int64_t)sizeof **model, "the model");
    const orthic_status status = describe(*model, path, options, folder, error);
    if (status != ORTHIC_OK)
        orthic_model_close(*model), *model = NULL;
    return status;
}

orthic_status model_load_weights(orthic_model *model, const char *folder, int64_t other_bytes,
                                 orthic_error *error) {
    const model_config *config = &model->description.config;
    TRY(check_memory(size_add(size_mul(model_parameter_count(config), sizeof(float)), other_bytes),
                     "the weights",
                     "the whole model must fit in float32, whatever the precision or type", error));
    TRY(parameter_table_create(config, &model->parameters, error));
    TRY(parameter_table_allocate(model->context, &model->parameters, error));
    return model_read_weights(model->context, folder, &model->description, &model->parameters,
                              error);
}

static orthic_status load_packed(orthic_model *model, const char *folder, precision_kind request,
                                 orthic_error *error) {
    const model_config *config = &model->description.config;
    const precision_kind precision = inference_precision(model->context, request);
    model->cache =
        kv_cache_for(config, precision == PRECISION_FP32 ? ORTHIC_FLOAT32 : ORTHIC_FLOAT16);
    TRY(model_load_weights(model, folder, inference_weights_extra_bytes(config), error));
    return inference_weights_pack(model->context, &model->parameters, precision, error);
}

orthic_status orthic_model_open_with(const char *path, const orthic_model_options *options,
                                     orthic_model **model, orthic_error *error) {
    static const option choice = {.name = "precision",
                                  .kind = OPTION_CHOICE,
                                  .choices = INFERENCE_PRECISIONS,
                                  .synonyms = PRECISION_SYNONYMS};
    if (!model)
        return FAIL(error, ORTHIC_INVALID, "model is NULL");
    *model = NULL;
    orthic_model_options o = orthic_model_defaults();
    int precision = PRECISION_FP32;
    path_text folder;
    TRY(options_read(&o, sizeof o, options, "options", error));
    if (o.precision)
        TRY(option_parse(&choice, o.precision, &precision, error));
    TRY(model_open_description(path, &o, model, &folder, error));
    const orthic_status status = load_packed(*model, folder.text, (precision_kind)precision, error);
    if (status != ORTHIC_OK)
        orthic_model_close(*model), *model = NULL;
    return status;
}

orthic_status orthic_model_open(const char *path, const orthic_context_options *options,
                                orthic_model **model, orthic_error *error) {
    return orthic_model_open_adapter(path, NULL, options, model, error);
}

orthic_status orthic_model_open_adapter(const char *path, const char *base,
                                        const orthic_context_options *options, orthic_model **model,
                                        orthic_error *error) {
    orthic_model_options with = orthic_model_defaults();
    with.context = options, with.base = base;
    return orthic_model_open_with(path, &with, model, error);
}

void orthic_model_close(orthic_model *model) {
    if (!model)
        return;
    chat_format_close(&model->format);
    codec_close(&model->codec);
    kv_cache_free(&model->cache);
    orthic_context_destroy(model->context);
    model_description_free(&model->description);
    parameter_table_destroy(&model->parameters);
    json_decref(model->run_state);
    free(model);
}
