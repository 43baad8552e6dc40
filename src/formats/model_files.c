#include "formats/model_files.h"

#include <stdlib.h>
#include <string.h>

#include "formats/config_file.h"
#include "model/tensors.h"

orthic_status model_read_description(const char *folder, model_description *model,
                                     orthic_error *error) {
    TRY(config_file_read(path_join(folder, CONFIG_FILE).text, model, error));
    const path_text tokenizer = path_join(folder, TOKENIZER_FILE);
    if (model->tokens == TOKENS_IDS && path_exists(tokenizer.text))
        model->tokens = TOKENS_TOKENIZER;
    return model->tokens == TOKENS_TOKENIZER
               ? tokenizer_files_read(tokenizer.text, &model->tokenizer, error)
               : ORTHIC_OK;
}

void model_description_free(model_description *model) {
    tokenizer_files_free(&model->tokenizer);
    json_decref(model->inherited);
    model->inherited = NULL;
}

orthic_status model_check_reads_text(const model_description *model, const char *path,
                                     orthic_error *error) {
    if (model->tokens == TOKENS_IDS && !has_tokenizer(&model->tokenizer) &&
        model->config.vocab_size > UINT8_MAX + 1)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s is text, but the model has no " TOKENIZER_FILE
                    ", and takes only token shards",
                    path);
    return ORTHIC_OK;
}

typedef struct {
    named_tensor *tensors;
    int64_t count;
    char tied_head[64]; /* the name that the head would have, if it is the embedding; or empty */
} tensor_list;

/* The weights as the family's files hold them, starting with the embedding. */
static orthic_status list_tensors(const parameter_table *table, tensor_list *list,
                                  orthic_error *error) {
    const tensor_naming *naming = &table->family->tensors;
    const int64_t count = table->tensor_count;
    *list = (tensor_list){.tensors = calloc((size_t)count, sizeof *list->tensors)};
    if (!list->tensors)
        return OUT_OF_MEMORY(error, count * (int64_t)sizeof *list->tensors, "the list of tensors");
    if (table->head.weight == table->embedding)
        snprintf(list->tied_head, sizeof list->tied_head, "%s.weight",
                 naming->modules[MODULE_HEAD]);
    for (int64_t i = 0; i < count; i++) {
        model_tensor t = model_tensor_at(table, i);
        if (naming->joins_qkv && (t.module == MODULE_K || t.module == MODULE_V))
            continue;
        if (naming->joins_qkv && t.module == MODULE_Q)
            t.rows = t.parameter->rows;
        named_tensor *stored = &list->tensors[list->count++];
        snprintf(stored->name, sizeof stored->name, "%s", t.name);
        stored->tensor = orthic_dense(tensor_values(&t), ORTHIC_FLOAT32,
                                      t.role == ROLE_VECTOR ? 1 : 2, (int64_t[]){t.rows, t.cols});
        if (naming->transposes_matrices && t.role == ROLE_MATRIX)
            stored->tensor = orthic_transposed(stored->tensor);
    }
    return ORTHIC_OK;
}

static orthic_status save_tokenizer(const char *folder, const model_description *model,
                                    orthic_error *error) {
    if (model->tokens >= TOKENS_IDS || !family_is_in_transformers(model->config.family))
        return tokenizer_files_write(&model->tokenizer, folder, error);
    tokenizer_files bytes = {0};
    orthic_status status = tokenizer_files_of_bytes(&bytes, error);
    if (status == ORTHIC_OK)
        status = tokenizer_files_write(&bytes, folder, error);
    tokenizer_files_free(&bytes);
    return status;
}

orthic_status model_save(const char *folder, const model_description *model,
                         const parameter_table *parameters, orthic_error *error) {
    tensor_list list;
    TRY(list_tensors(parameters, &list, error));
    const orthic_status status =
        safetensors_save(path_join(folder, MODEL_FILE).text, list.tensors, list.count, error);
    free(list.tensors);
    TRY(status);
    TRY(save_tokenizer(folder, model, error));
    return config_file_write(path_join(folder, CONFIG_FILE).text, model, error);
}

/* Older releases of transformers saved their masks and rotary tables. */
static bool is_constant(const char *name) {
    static const char *const endings[] = {".attn.bias", ".attn.masked_bias", ".inv_freq"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (strlen(name) > strlen(endings[i]) &&
            strcmp(name + strlen(name) - strlen(endings[i]), endings[i]) == 0)
            return true;
    return false;
}

/* The tensor under its name in `names`; a model that was saved without its head has no prefix. */
static named_tensor as_named_in(const json_t *names, const named_tensor *tensor) {
    named_tensor found = *tensor;
    const char *bare = strchr(tensor->name, '.') + 1;
    if (!json_object_get(names, found.name) && json_object_get(names, bare))
        snprintf(found.name, sizeof found.name, "%s", bare);
    return found;
}

/* Some files of a tied model hold the head as well. */
static orthic_status take_tied_head(safetensors_file *file, const tensor_list *list,
                                    orthic_error *error) {
    const orthic_tensor *embedding = &list->tensors[0].tensor;
    const int64_t bytes = tensor_count(embedding) * (int64_t)sizeof(float);
    named_tensor head = {.tensor = *embedding};
    snprintf(head.name, sizeof head.name, "%s", list->tied_head);
    if (!json_object_get(file->header, head.name))
        return ORTHIC_OK;
    head.tensor.data = memory_allocate(bytes);
    if (!head.tensor.data)
        return OUT_OF_MEMORY(error, bytes, "the head");
    orthic_status status = safetensors_take(file, &head, error);
    if (status == ORTHIC_OK && memcmp(head.tensor.data, embedding->data, (size_t)bytes) != 0)
        status = FAIL(error, ORTHIC_BAD_DATA,
                      "%s has an %s of its own, but tie_word_embeddings is true; "
                      "set that to false in " CONFIG_FILE,
                      file->path, head.name);
    free(head.tensor.data);
    return status;
}

/* Takes the tensors that `places` puts into this file, or all if that is NULL. */
static orthic_status read_file(const char *folder, const char *name, const json_t *places,
                               const tensor_list *list, orthic_error *error) {
    const path_text path = path_join(folder, name);
    safetensors_file file;
    orthic_status status = safetensors_open(path.text, &file, error);
    for (int64_t i = 0; i < list->count && status == ORTHIC_OK; i++) {
        const named_tensor tensor = as_named_in(places ? places : file.header, &list->tensors[i]);
        if (!places || json_is_text(json_object_get(places, tensor.name), name))
            status = safetensors_take(&file, &tensor, error);
    }
    if (status == ORTHIC_OK && list->tied_head[0])
        status = take_tied_head(&file, list, error);
    if (status == ORTHIC_OK)
        status = safetensors_finish(&file, is_constant, error);
    safetensors_close(&file);
    return status;
}

/* `done` collects the names of the files that were read. */
static orthic_status read_once(const char *folder, const json_t *file, const json_t *places,
                               json_t *done, const tensor_list *list, orthic_error *error) {
    const char *name = json_string_value(file);
    if (!name || strchr(name, '/'))
        return FAIL(error, ORTHIC_BAD_DATA, "%s names %s, which is no file beside it",
                    path_join(folder, INDEX_FILE).text, json_describe(file).text);
    if (json_object_get(done, name))
        return ORTHIC_OK;
    if (json_object_set_new(done, name, json_true()) != 0)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", folder);
    return read_file(folder, name, places, list, error);
}

/* The embedding's file comes first, since a tied head is compared with it. */
static orthic_status read_shards(const char *folder, json_t *places, json_t *done,
                                 const tensor_list *list, orthic_error *error) {
    for (int64_t i = 0; i < list->count; i++) {
        const json_t *file = json_object_get(places, as_named_in(places, &list->tensors[i]).name);
        if (!file)
            return FAIL(error, ORTHIC_BAD_DATA, "%s lacks the tensor %s",
                        path_join(folder, INDEX_FILE).text, list->tensors[i].name);
        TRY(read_once(folder, file, places, done, list, error));
    }
    for (void *at = json_object_iter(places); at; at = json_object_iter_next(places, at))
        TRY(read_once(folder, json_object_iter_value(at), places, done, list, error));
    return ORTHIC_OK;
}

orthic_status model_read_weights(const char *folder, const parameter_table *parameters,
                                 orthic_error *error) {
    const path_text index_path = path_join(folder, INDEX_FILE);
    json_t *index = NULL, *done = NULL;
    if (!path_exists(path_join(folder, MODEL_FILE).text) && path_exists(index_path.text))
        TRY(json_read_object(index_path.text, &index, error));
    tensor_list list;
    orthic_status status = list_tensors(parameters, &list, error);
    if (status == ORTHIC_OK)
        status = index ? read_shards(folder, json_object_get(index, "weight_map"),
                                     done = json_object(), &list, error)
                       : read_file(folder, MODEL_FILE, NULL, &list, error);
    free(list.tensors);
    json_decref(done);
    json_decref(index);
    return status;
}
