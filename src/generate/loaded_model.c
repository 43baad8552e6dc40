#include "generate/loaded_model.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "formats/model_folder.h"
#include "formats/run_layout.h"
#include "settings/options.h"

orthic_status model_check(const orthic_model *model, orthic_error *error) {
    return model ? ORTHIC_OK
                 : FAIL(error, ORTHIC_INVALID, "model is NULL; get one from orthic_model_open");
}

static orthic_status check_memory(int64_t needed, const char *what, const char *advice,
                                  orthic_error *error) {
    const int64_t available = system_memory_available();
    if (needed > available)
        return FAIL(error, ORTHIC_NO_MEMORY, "%s need %s of memory, and %s is available%s", what,
                    bytes_text(needed).text, bytes_text(available).text, advice);
    return ORTHIC_OK;
}

orthic_status model_make_transformer(orthic_model *model, const transformer_request *request,
                                     int64_t other_bytes, transformer **net, orthic_error *error) {
    TRY(check_memory(size_add(transformer_bytes(request, model->context->threads), other_bytes),
                     "the activations", "; lower sequence_length", error));
    return transformer_create(model->context, request, &model->parameters, net, error);
}

static orthic_status load(orthic_model *model, const char *path, const char *base,
                          const orthic_context_options *options, orthic_error *error) {
    path_text folder;
    TRY(orthic_context_create(options, &model->context, error));
    TRY(model_folder_find(path, &folder, error));
    TRY(model_read_description(folder.text, base, &model->description, error));
    TRY(run_state_peek(folder.text, &model->run_state, error));
    model->description.tokenizer.follows_release_0_1 =
        data_rules_of(model->run_state) == DATA_RULES_OF_0_1;
    const json_t *length =
        json_object_get(json_object_get(model->run_state, "settings"), "sequence_length");
    if (model->description.adapter.rank > 0 && json_integer_value(length) > 0)
        model->description.config.sequence_length = json_integer_value(length); /* not the base's */
    TRY(model_config_check(&model->description.config, error));
    const int64_t bytes =
        size_mul(model_parameter_count(&model->description.config), sizeof(float));
    TRY(check_memory(bytes, "the weights", "", error));
    TRY(parameter_table_create(&model->description.config, &model->parameters, error));
    TRY(parameter_table_allocate(model->context, &model->parameters, error));
    return model_read_weights(model->context, folder.text, &model->description, &model->parameters,
                              error);
}

orthic_status orthic_model_open(const char *path, const orthic_context_options *options,
                                orthic_model **model, orthic_error *error) {
    return orthic_model_open_adapter(path, NULL, options, model, error);
}

orthic_status orthic_model_open_adapter(const char *path, const char *base,
                                        const orthic_context_options *options, orthic_model **model,
                                        orthic_error *error) {
    if (model)
        *model = NULL;
    if (!path || !model || strlen(path) >= OPTION_PATH_BYTES)
        return FAIL(error, ORTHIC_INVALID, "%s",
                    !model ? "model is NULL"
                    : path ? "the path is too long"
                           : "path is NULL");
    orthic_model *made = calloc(1, sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, (int64_t)sizeof *made, "the model");
    const orthic_status status = load(made, path, base, options, error);
    if (status == ORTHIC_OK)
        *model = made;
    else
        orthic_model_close(made);
    return status;
}

void orthic_model_close(orthic_model *model) {
    if (!model)
        return;
    orthic_context_destroy(model->context);
    model_description_free(&model->description);
    parameter_table_destroy(&model->parameters);
    json_decref(model->run_state);
    free(model);
}
