#include "formats/weight_files.h"

#include <stdlib.h>
#include <string.h>

#include "files/checksum.h"
#include "files/text.h"
#include "formats/config/config_file.h"
#include "model/lora/base_weights.h"
#include "model/tensors.h"

/* Where a stored tensor lies in the table. */
typedef struct {
    const model_parameter *parameter;
    int64_t row;
    uint64_t sum; /* of its values, once it is read */
} tensor_place;

typedef struct {
    named_tensor *tensors; /* as float32; without data if the table holds it otherwise */
    tensor_place *places;
    int64_t count;
    char tied_head[64]; /* the name that the head would have, if it is the embedding; or empty */
    orthic_context *context;
    bool sums_all;
} tensor_list;

static void list_free(tensor_list *list) {
    free(list->tensors);
    free(list->places);
}

/* The weights as the family's files hold them, starting with the embedding. Free the list after a
 * failure too. */
static orthic_status list_tensors(const parameter_table *table, tensor_list *list,
                                  orthic_error *error) {
    const tensor_naming *naming = &table->family->tensors;
    const int64_t count = table->tensor_count;
    *list = (tensor_list){.tensors = calloc((size_t)count, sizeof *list->tensors),
                          .places = calloc((size_t)count, sizeof *list->places)};
    if (!list->tensors || !list->places)
        return OUT_OF_MEMORY(error, count * (int64_t)sizeof *list->tensors, "the list of tensors");
    if (table->head.weight == table->embedding)
        snprintf(list->tied_head, sizeof list->tied_head, "%s.weight",
                 naming->modules[MODULE_HEAD]);
    for (int64_t i = 0; i < count; i++) {
        model_tensor t = model_tensor_at(table, i);
        if (is_adapter(t.parameter) ||
            (naming->joins_qkv && (t.module == MODULE_K || t.module == MODULE_V)))
            continue;
        if (naming->joins_qkv && t.module == MODULE_Q)
            t.rows = t.parameter->rows;
        list->places[list->count] =
            (tensor_place){.parameter = t.parameter, .row = t.start / t.cols};
        named_tensor *stored = &list->tensors[list->count++];
        snprintf(stored->name, sizeof stored->name, "%s", t.name);
        stored->tensor =
            orthic_dense(t.parameter->dtype == ORTHIC_FLOAT32 ? tensor_values(&t) : NULL,
                         ORTHIC_FLOAT32, t.role == ROLE_VECTOR && !is_conv_module(t.module) ? 1 : 2,
                         (int64_t[]){t.rows, t.cols});
        if (naming->transposes_matrices && t.role == ROLE_MATRIX)
            stored->tensor = orthic_transposed(stored->tensor);
    }
    return ORTHIC_OK;
}

orthic_status weights_save(const char *folder, const parameter_table *parameters,
                           orthic_error *error) {
    tensor_list list;
    orthic_status status = list_tensors(parameters, &list, error);
    if (status == ORTHIC_OK)
        status =
            safetensors_save(path_join(folder, MODEL_FILE).text, list.tensors, list.count, error);
    list_free(&list);
    return status;
}

/* Older releases of transformers saved their masks and rotary tables. */
static bool is_constant(const char *name) {
    static const char *const endings[] = {".attn.bias", ".attn.masked_bias", ".inv_freq"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(name, endings[i]))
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

typedef struct {
    orthic_context *context; /* NULL only sums the rows */
    tensor_place *place;
    bool sums;
} row_target;

static void take_rows(void *user, int64_t first, int64_t count, const float *values) {
    const row_target *to = user;
    const model_parameter *p = to->place->parameter;
    for (int64_t i = 0; to->sums && i < count; i++)
        to->place->sum += checksum((uint64_t)(first + i), values + i * p->cols,
                                   p->cols * (int64_t)sizeof *values);
    if (to->context)
        parameter_store_rows(to->context, p, to->place->row + first, count, values);
}

/* The file's rows are the parameter's columns, so all of it is needed at once. */
static orthic_status take_transposed(safetensors_file *file, named_tensor tensor, row_target *to,
                                     orthic_error *error) {
    const int64_t bytes = tensor_bytes(&tensor.tensor);
    tensor.tensor.data = memory_allocate(bytes);
    if (!tensor.tensor.data)
        return OUT_OF_MEMORY(error, bytes, tensor.name);
    const orthic_status status = safetensors_take(file, &tensor, error);
    if (status == ORTHIC_OK)
        take_rows(to, 0, tensor.tensor.shape[1], tensor.tensor.data);
    free(tensor.tensor.data);
    return status;
}

static orthic_status take_tensor(safetensors_file *file, const tensor_list *list, int64_t index,
                                 const named_tensor *tensor, orthic_error *error) {
    row_target to = {.context = list->context,
                     .place = &list->places[index],
                     .sums = list->sums_all || (index == 0 && list->tied_head[0])};
    return tensor_is_dense(&tensor->tensor)
               ? safetensors_take_rows(file, tensor, take_rows, &to, error)
               : take_transposed(file, *tensor, &to, error);
}

/* Some files of a tied model hold the head as well. */
static orthic_status take_tied_head(safetensors_file *file, const tensor_list *list,
                                    orthic_error *error) {
    named_tensor head = list->tensors[0];
    tensor_place place = {.parameter = list->places[0].parameter};
    snprintf(head.name, sizeof head.name, "%s", list->tied_head);
    if (!json_object_get(file->header, head.name))
        return ORTHIC_OK;
    TRY(safetensors_take_rows(file, &head, take_rows, &(row_target){.place = &place, .sums = true},
                              error));
    if (place.sum != list->places[0].sum)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s has an %s of its own, but tie_word_embeddings is true; "
                    "set that to false in " CONFIG_FILE,
                    file->path, head.name);
    return ORTHIC_OK;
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
            status = take_tensor(&file, list, i, &tensor, error);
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

orthic_status weights_read(orthic_context *context, const char *folder,
                           const parameter_table *parameters, uint64_t *fingerprint,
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
    list.context = context, list.sums_all = fingerprint != NULL;
    if (status == ORTHIC_OK)
        status = document ? read_shards(&index, &list, error)
                          : read_file(folder, name.text, NULL, &list, error);
    for (int64_t i = 0; fingerprint && i < list.count; i++)
        *fingerprint = random_mix((i ? *fingerprint : 0) ^ list.places[i].sum);
    list_free(&list);
    json_decref(index.done);
    json_decref(document);
    return status;
}
