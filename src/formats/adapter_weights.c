#include "formats/adapter_weights.h"

#include <stdlib.h>

#include "matmul/matmul.h"
#include "model/lora/targets.h"
#include "model/tensors.h"

#define PEFT_PREFIX "base_model.model."

static named_tensor stored_as(const model_tensor *t) {
    named_tensor stored = {
        .tensor = orthic_matrix(t->parameter->data ? tensor_values(t) : NULL, t->rows, t->cols)};
    snprintf(stored.name, sizeof stored.name, PEFT_PREFIX "%s", t->name);
    return stored;
}

static orthic_status open_file(const char *folder, const path_text *path, safetensors_file *file,
                               orthic_error *error) {
    *file = (safetensors_file){.file = -1};
    if (!path_exists(path->text) && path_exists(path_join(folder, "adapter_model.bin").text))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s has only pickled weights (adapter_model.bin), which Orthic does not open; "
                    "load the adapter in PEFT, and save_pretrained writes safetensors",
                    folder);
    return safetensors_open(path->text, file, error);
}

static orthic_status list_adapters(const model_config *config, lora_config lora,
                                   parameter_table *table, orthic_error *error) {
    model_config adapted = *config;
    adapted.lora = lora;
    return parameter_table_create(&adapted, table, error);
}

orthic_status adapter_find_targets(const char *folder, const model_config *config,
                                   lora_config *lora, orthic_error *error) {
    const path_text path = path_join(folder, ADAPTER_FILE);
    safetensors_file file;
    parameter_table all = {0};
    orthic_status status = open_file(folder, &path, &file, error);
    lora->targets = lora_all_targets(config);
    if (status == ORTHIC_OK)
        status = list_adapters(config, *lora, &all, error);
    lora->targets = 0;
    int64_t values = 0;
    for (int64_t i = 0; i < all.tensor_count; i++) {
        const model_tensor t = model_tensor_at(&all, i);
        if (is_adapter(t.parameter) && json_object_get(file.header, stored_as(&t).name))
            lora->targets |= 1U << t.module, values = size_add(values, t.rows * t.cols);
    }
    if (status == ORTHIC_OK && values > file.data_bytes) /* before memory is sized by the rank */
        status = FAIL(error, ORTHIC_BAD_DATA,
                      "the adapter does not fit its base: with r %s it needs %s values, but %s "
                      "holds only %s",
                      count_text(lora->rank).text, count_text(values).text, path.text,
                      bytes_text(file.data_bytes).text);
    parameter_table_destroy(&all);
    safetensors_close(&file);
    TRY(status);
    if (lora->targets == 0)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the adapter does not fit its base: %s has no tensor for a linear layer in the "
                    "blocks of a %s model",
                    path.text, config->family->name);
    return ORTHIC_OK;
}

static orthic_status take_all(safetensors_file *file, const parameter_table *table,
                              orthic_error *error) {
    for (int64_t i = 0; i < table->tensor_count; i++) {
        const model_tensor t = model_tensor_at(table, i);
        if (!is_adapter(t.parameter))
            continue;
        const named_tensor stored = stored_as(&t);
        TRY(safetensors_take(file, &stored, error));
    }
    return safetensors_finish(file, NULL, error);
}

orthic_status adapter_read(const char *folder, const parameter_table *parameters,
                           orthic_error *error) {
    const path_text path = path_join(folder, ADAPTER_FILE);
    safetensors_file file;
    orthic_status status = open_file(folder, &path, &file, error);
    if (status == ORTHIC_OK)
        status = take_all(&file, parameters, error);
    const bool is_ours = safetensors_metadata(&file, "orthic_checksum");
    safetensors_close(&file);
    return status == ORTHIC_BAD_DATA && !is_ours
               ? error_prefix(error, status, "the adapter does not fit its base: ")
               : status;
}

orthic_status adapter_save(const char *folder, const parameter_table *parameters,
                           orthic_error *error) {
    named_tensor *tensors = calloc((size_t)parameters->tensor_count, sizeof *tensors);
    if (!tensors)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the list of tensors");
    int64_t count = 0;
    for (int64_t i = 0; i < parameters->tensor_count; i++) {
        const model_tensor t = model_tensor_at(parameters, i);
        if (is_adapter(t.parameter))
            tensors[count++] = stored_as(&t);
    }
    const orthic_status status =
        safetensors_save(path_join(folder, ADAPTER_FILE).text, tensors, count, error);
    free(tensors);
    return status;
}

/* W += scale B A, for each expert and each range. */
static void merge_layer(orthic_context *context, lora_config lora, const layer_adapter *adapter,
                        const model_parameter *weight) {
    for (int64_t expert = 0; adapter->a && expert < weight->stack; expert++) {
        matrix a = batch_member(weight_matrix(adapter->a), expert),
               b = batch_member(weight_matrix(adapter->b), expert);
        for (int64_t i = 0; i < adapter->a->part_count; i++) {
            const output_range range = adapter->ranges[i];
            const matrix w = submatrix(batch_member(weight_matrix(weight), expert), range.first, 0);
            epilogue sum = add_to(w.data, w.row);
            sum.alpha = (float)(lora.alpha / (double)lora.rank);
            matmul(context, (matmul_problem){.m = range.size,
                                             .n = weight->cols,
                                             .k = lora.rank,
                                             .a = b,
                                             .b = a,
                                             .c = w,
                                             .epilogue = sum});
            a = submatrix(a, lora.rank, 0), b = submatrix(b, range.size, 0);
        }
    }
}

static void lay_out_adapters(parameter_table *table, arena *memory) {
    for (model_parameter *p = table->items; p < table->items + table->count; p++)
        if (is_adapter(p))
            p->data = arena_take(memory, parameter_bytes(p), 1);
}

orthic_status adapter_merge(orthic_context *context, const char *folder, const model_config *config,
                            lora_config lora, const parameter_table *parameters,
                            orthic_error *error) {
    parameter_table own;
    arena size = {0};
    TRY(list_adapters(config, lora, &own, error));
    lay_out_adapters(&own, &size);
    own.memory = memory_allocate(size.used);
    lay_out_adapters(&own, &(arena){.base = own.memory});
    const orthic_status status = own.memory ? adapter_read(folder, &own, error)
                                            : OUT_OF_MEMORY(error, size.used, "the adapter");
    for (int64_t i = 0; status == ORTHIC_OK && i < own.block_count; i++) {
        const block_layers *from = &own.blocks[i], *to = &parameters->blocks[i];
        merge_layer(context, lora, &from->qkv.adapter, to->qkv.weight);
        merge_layer(context, lora, &from->attention_out.adapter, to->attention_out.weight);
        merge_layer(context, lora, &from->router.adapter, to->router.weight);
        merge_layer(context, lora, &from->up.adapter, to->up.weight);
        merge_layer(context, lora, &from->down.adapter, to->down.weight);
    }
    parameter_table_destroy(&own);
    return status;
}
