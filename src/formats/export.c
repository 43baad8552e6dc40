#include "formats/export.h"

#include "formats/stop_ids.h"
#include "tokenizer/tokenizer.h"

static orthic_status fit_to_tokenizer(const text_tokenizer *opened, model_description *model,
                                      orthic_error *error) {
    byte_buffer *generation = &model->tokenizer.texts[FILE_OF_GENERATION];
    const int32_t end = opened->end_of_text;
    if (opened->differs_from_class) {
        const added_token *token = tokenizer_added(opened, end);
        const byte_buffer kept = *generation;
        *generation = (byte_buffer){0};
        const orthic_status status =
            tokenizer_files_detach(&model->tokenizer, token ? token->text : NULL, error);
        *generation = kept;
        TRY(status);
    }
    TRY(tokenizer_files_keep_class(&model->tokenizer, model->config.family->name, error));
    return end != NO_TOKEN && end < model->config.vocab_size
               ? stop_ids_add(model->inherited, generation, end, error)
               : ORTHIC_OK;
}

orthic_status export_description(const model_description *model, model_description *exported,
                                 orthic_error *error) {
    *exported = (model_description){.config = model->config, .tokens = model->tokens};
    if (model->inherited && (!(exported->inherited = json_object()) ||
                             json_object_update(exported->inherited, model->inherited) != 0))
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to write " CONFIG_FILE);
    const bool is_for_transformers = family_is_in_transformers(model->config.family);
    if (is_for_transformers && model->tokens < TOKENS_IDS) {
        const byte_buffer *chat = &model->tokenizer.texts[FILE_OF_CHAT_TEMPLATE];
        TRY(tokenizer_files_of_bytes(&exported->tokenizer, error));
        TRY(tokenizer_files_keep_class(&exported->tokenizer, model->config.family->name, error));
        return chat->data ? buffer_append(&exported->tokenizer.texts[FILE_OF_CHAT_TEMPLATE],
                                          chat->data, chat->count, error)
                          : ORTHIC_OK;
    }
    TRY(tokenizer_files_copy(&model->tokenizer, &exported->tokenizer, error));
    if (!is_for_transformers || !has_tokenizer(&model->tokenizer))
        return ORTHIC_OK;
    text_tokenizer opened;
    orthic_status status = tokenizer_open(&model->tokenizer, &opened, error);
    if (status == ORTHIC_OK)
        status = fit_to_tokenizer(&opened, exported, error);
    else if (status == ORTHIC_BAD_DATA) /* a run on shards hands on one that we cannot open */
        status = ORTHIC_OK;
    tokenizer_close(&opened);
    TRY(status);
    return model->config.lora.rank > 0
               ? stop_ids_move(exported->inherited, &exported->tokenizer.texts[FILE_OF_GENERATION],
                               error)
               : ORTHIC_OK;
}
