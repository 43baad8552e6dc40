#include "formats/model_files.h"

#include <stdlib.h>

#include "files/checksum.h"
#include "files/text.h"
#include "formats/adapter_config.h"
#include "formats/adapter_weights.h"
#include "formats/config/config_file.h"
#include "formats/weight_files.h"

enum { MAX_LOOSE_BYTES = 16 << 20 };

/* A model whose vocab.json or tokenizer.model we cannot use still takes token ids. */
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

static uint64_t add_numbers(uint64_t sum, const double *numbers, int64_t count) {
    return checksum(sum, numbers, count * (int64_t)sizeof *numbers);
}

/* Stored adapters hold the result, so what a model does not use must add nothing. */
uint64_t model_options_checksum(const model_config *c) {
    const rotary_speeds rope = model_rope(c);
    const double options[] = {(double)c->n_head, (double)c->n_active_expert,
                              model_norm_eps(c), rope.theta,
                              rope.factor,       rope.low_turns,
                              rope.high_turns,   (double)rope.original_length};
    enum { OF_BLENDING = 3 };
    const bool blends = rope.factor && rope.scaling != ROPE_LINEAR;
    uint64_t sum = add_numbers(0, options, COUNT_OF(options) - (blends ? 0 : OF_BLENDING));
    if (rope.scaling == ROPE_YARN)
        sum = add_numbers(sum, (double[]){rotary_magnitude(&rope)}, 1);
    if (c->family->allows & ALLOWS_GATE_RULE)
        sum = add_numbers(sum, (double[]){model_normalizes_gates(c)}, 1);
    for (int64_t layer = 0; c->family->allows & ALLOWS_WINDOW && layer < c->n_layer; layer++) {
        const layer_options own = model_layer_options(c, layer);
        const double numbers[] = {(double)own.window, own.has_rope, (double)model_score_divisor(c),
                                  own.has_local_rope ? model_local_rope(c).theta : 0};
        sum = add_numbers(sum, numbers, COUNT_OF(numbers));
    }
    return sum;
}

/* generation_config.json and the chat template, which a model without a tokenizer may have too. */
static orthic_status read_loose_files(const char *folder, model_description *model,
                                      orthic_error *error) {
    static const int files[] = {FILE_OF_GENERATION, FILE_OF_CHAT_TEMPLATE};
    for (int i = 0; i < COUNT_OF(files); i++) {
        const path_text path = path_join(folder, tokenizer_file_names[files[i]]);
        byte_buffer *text = &model->tokenizer.texts[files[i]];
        if (!path_exists(path.text))
            continue;
        text->count = 0;
        TRY(text_read(path.text, MAX_LOOSE_BYTES, text, error));
    }
    return ORTHIC_OK;
}

static orthic_status read_own_description(const char *folder, model_description *model,
                                          orthic_error *error) {
    TRY(config_file_read(path_join(folder, CONFIG_FILE).text, model, error));
    if (model->tokens == TOKENS_TOKENIZER)
        return tokenizer_files_read(folder, &model->tokenizer, error);
    if (model->tokens == TOKENS_IDS && (tokenizer_is_in(folder) || tokenizer_model_is_in(folder)))
        TRY(try_tokenizer(folder, model, error));
    return has_tokenizer(&model->tokenizer) ? ORTHIC_OK : read_loose_files(folder, model, error);
}

/* An adapter's folder may have a tokenizer or a template, which then replace those of the base. */
static orthic_status read_adapted_description(const char *folder, const char *base,
                                              model_description *model, orthic_error *error) {
    TRY(adapter_find_base(folder, base, &model->base, error));
    TRY(read_own_description(model->base.folder.text, model, error));
    model->base.options = model_options_checksum(&model->config);
    TRY(adapter_config_read(folder, &model->adapter, error));
    TRY(adapter_find_targets(folder, &model->config, &model->adapter, error));
    if (model->tokens < TOKENS_IDS || !tokenizer_is_in(folder))
        return read_loose_files(folder, model, error);
    byte_buffer *generation = &model->tokenizer.texts[FILE_OF_GENERATION], of_base = *generation;
    *generation = (byte_buffer){0};
    const orthic_status status = try_tokenizer(folder, model, error);
    if (generation->data)
        free(of_base.data);
    else
        *generation = of_base;
    return status;
}

orthic_status model_read_description(const char *folder, const char *base, model_description *model,
                                     orthic_error *error) {
    if (is_adapter_folder(folder))
        return read_adapted_description(folder, base, model, error);
    if (base && *base)
        return FAIL(error, ORTHIC_INVALID,
                    "base is set, but %s is a whole model and no adapter; leave base out", folder);
    return read_own_description(folder, model, error);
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

orthic_status model_read_weights(orthic_context *context, const char *folder,
                                 model_description *model, const parameter_table *parameters,
                                 orthic_error *error) {
    base_model *base = &model->base;
    const bool is_adapted = is_adapter_folder(folder), keeps_apart = model->config.lora.rank > 0;
    if (!is_adapted && !keeps_apart)
        return weights_read(context, folder, parameters, NULL, error);
    uint64_t weights = 0;
    base->is_at_fault = true;
    TRY(weights_read(context, base->folder.text, parameters, &weights, error));
    const uint64_t fingerprint = random_mix(weights ^ base->options);
    if (base->has_fingerprint && fingerprint != base->fingerprint)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the model in %s is not the base that the adapter in %s was trained on: its "
                    "fingerprint is %s, not %s; name the unchanged model with --base",
                    base->folder.text, folder, checksum_text(fingerprint).text,
                    checksum_text(base->fingerprint).text);
    base->fingerprint = fingerprint, base->has_fingerprint = true, base->is_at_fault = false;
    if (!is_adapted)
        return ORTHIC_OK;
    return keeps_apart
               ? adapter_read(folder, parameters, error)
               : adapter_merge(context, folder, &model->config, model->adapter, parameters, error);
}

orthic_status model_save(const char *folder, const model_description *exported,
                         const base_model *base, const parameter_table *parameters,
                         orthic_error *error) {
    const bool is_adapted = exported->config.lora.rank > 0;
    TRY(is_adapted ? adapter_save(folder, parameters, error)
                   : weights_save(folder, parameters, error));
    TRY(tokenizer_files_write(&exported->tokenizer, folder, error));
    /* With a config.json, transformers would take an adapter's folder for a whole model. */
    return is_adapted ? adapter_config_write(folder, &exported->config, base, error)
                      : config_file_write(path_join(folder, CONFIG_FILE).text, exported, error);
}
