#include "formats/model_files.h"

#include <stdlib.h>
#include <string.h>

#include "files/text.h"
#include "formats/config_file.h"
#include "formats/export.h"
#include "model/tensors.h"

enum { MAX_GENERATION_BYTES = 16 << 20 };

/* A model whose vocab.json we cannot use still takes token ids. */
static orthic_status try_tokenizer(const char *folder, model_description *model,
                                   orthic_error *error) {
    orthic_error problem = {0};
    const orthic_status status = tokenizer_files_read(folder, &model->tokenizer, &problem);
    if (status == ORTHIC_BAD_DATA && !path_exists(path_join(folder, TOKENIZER_FILE).text)) {
        tokenizer_files_free(&model->tokenizer);
        model->unread_vocab = problem;
        return ORTHIC_OK;
    }
    model->tokens = TOKENS_TOKENIZER;
    return status == ORTHIC_OK ? ORTHIC_OK : FAIL(error, status, "%s", problem.message);
}

orthic_status model_read_description(const char *folder, model_description *model,
                                     orthic_error *error) {
    TRY(config_file_read(path_join(folder, CONFIG_FILE).text, model, error));
    if (model->tokens == TOKENS_TOKENIZER)
        return tokenizer_files_read(folder, &model->tokenizer, error);
    if (model->tokens == TOKENS_IDS && tokenizer_is_in(folder))
        TRY(try_tokenizer(folder, model, error));
    const path_text path = path_join(folder, tokenizer_file_names[FILE_OF_GENERATION]);
    byte_buffer *generation = &model->tokenizer.texts[FILE_OF_GENERATION];
    return !generation->data && path_exists(path.text)
               ? text_read(path.text, MAX_GENERATION_BYTES, generation, error)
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
                    ", and takes only token shards%s%s",
                    path, *model->unread_vocab.message ? ": " : "", model->unread_vocab.message);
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

static orthic_status save_description(const char *folder, const model_description *model,
                                      orthic_error *error) {
    model_description exported;
    orthic_status status = export_description(model, &exported, error);
    if (status == ORTHIC_OK)
        status = tokenizer_files_write(&exported.tokenizer, folder, error);
    if (status == ORTHIC_OK)
        status = config_file_write(path_join(folder, CONFIG_FILE).text, &exported, error);
    model_description_free(&exported);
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
    return save_description(folder, model, error);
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

/* A tied model's file may have the embedding only under the head's name. */
static named_tensor stored_tensor(const json_t *names, const tensor_list *list, int64_t index) {
    named_tensor found = as_named_in(names, &list->tensors[index]);
    if (index == 0 && !json_object_get(names, found.name) && list->tied_head[0] &&
        json_object_get(names, list->tied_head))
        snprintf(found.name, sizeof found.name, "%s", list->tied_head);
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
        const named_tensor tensor = stored_tensor(places ? places : file.header, list, i);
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

typedef struct {
    const char *folder, *index_path;
    json_t *places; /* from tensors to files */
    json_t *done;   /* the names of the files that were read */
} shard_index;

static orthic_status read_once(const shard_index *index, const json_t *file,
                               const tensor_list *list, orthic_error *error) {
    const char *name = json_string_value(file);
    if (!name || strchr(name, '/'))
        return FAIL(error, ORTHIC_BAD_DATA, "%s names %s, which is no file beside it",
                    index->index_path, json_describe(file).text);
    if (json_object_get(index->done, name))
        return ORTHIC_OK;
    if (json_object_set_new(index->done, name, json_true()) != 0)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", index->folder);
    return read_file(index->folder, name, index->places, list, error);
}

/* The embedding's file comes first, since a tied head is compared with it. */
static orthic_status read_shards(const shard_index *index, const tensor_list *list,
                                 orthic_error *error) {
    json_t *places = index->places;
    for (int64_t i = 0; i < list->count; i++) {
        const json_t *file = json_object_get(places, stored_tensor(places, list, i).name);
        if (!file)
            return FAIL(error, ORTHIC_BAD_DATA, "%s lacks the tensor %s", index->index_path,
                        list->tensors[i].name);
        TRY(read_once(index, file, list, error));
    }
    for (void *at = json_object_iter(places); at; at = json_object_iter_next(places, at))
        TRY(read_once(index, json_object_iter_value(at), list, error));
    return ORTHIC_OK;
}

orthic_status model_read_weights(const char *folder, const parameter_table *parameters,
                                 orthic_error *error) {
    path_text name;
    TRY(config_file_find_weights(folder, &name, error));
    const path_text path = path_join(folder, name.text);
    json_t *document = NULL;
    if (path_has_extension(name.text, ".json"))
        TRY(json_read_object(path.text, &document, error));
    const shard_index index = {.folder = folder,
                               .index_path = path.text,
                               .places = json_object_get(document, "weight_map"),
                               .done = document ? json_object() : NULL};
    tensor_list list;
    orthic_status status = list_tensors(parameters, &list, error);
    if (status == ORTHIC_OK)
        status = document ? read_shards(&index, &list, error)
                          : read_file(folder, name.text, NULL, &list, error);
    free(list.tensors);
    json_decref(index.done);
    json_decref(document);
    return status;
}
