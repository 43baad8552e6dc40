#include "train/plan/plan_conversations.h"

conversation_request conversation_request_of(const run_settings *s, tokenizer_files *tokenizer) {
    return (conversation_request){.path = s->data.text,
                                  .val_path = s->val_data.text[0] ? s->val_data.text : NULL,
                                  .own_folder = s->out.text[0] ? s->out.text : NULL,
                                  .stream = {.rules = settings_text_rules(s)},
                                  .rules = {.prompt_field = s->prompt_field.text,
                                            .completion_field = s->completion_field.text,
                                            .system_prompt = s->system_prompt.text},
                                  .tokenizer = tokenizer,
                                  .vocab_size = s->vocab_size,
                                  .max_length = s->sequence_length,
                                  .seed = (uint64_t)s->seed};
}

static conversation_request request_of(trainer *t, bool is_required) {
    conversation_request request = conversation_request_of(&t->state.settings, &t->model.tokenizer);
    request.stream = (stream_options){
        .rules = trainer_text_rules(t), .context = t->context, .callbacks = &t->callbacks};
    request.rules.is_required = is_required, request.date_seconds = t->state.template_date;
    return request;
}

bool gives_kind_of_data(const orthic_settings *given) {
    static const char *const keys[] = {"text_field", "prompt_field", "completion_field",
                                       "system_prompt"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (settings_give(given, keys[i]))
            return true;
    return settings_name_chat(given);
}

orthic_status plan_kind_of_data(trainer *t, const orthic_settings *given, orthic_error *error) {
    run_settings *s = &t->state.settings;
    if (settings_give(given, "text_field") && !settings_give(given, "prompt_field") &&
        !settings_give(given, "completion_field"))
        s->prompt_field = s->completion_field = (option_text){""}; /* those of a branch's trunk */
    const conversation_request request = request_of(t, settings_name_chat(given));
    t->state.has_conversations = false;
    if (!s->data.text[0])
        return ORTHIC_OK;
    TRY(conversations_detect(&request, &t->state.has_conversations, error));
    if (!t->state.has_conversations && settings_give(given, "system_prompt"))
        return refuse_system_prompt(s->data.text, error);
    return ORTHIC_OK;
}

orthic_status plan_conversations(trainer *t, orthic_error *error) {
    const conversation_request request = request_of(t, true);
    conversation_set *set = &t->conversations;
    if (t->init.text[0])
        TRY(error_suffix(error, model_check_reads_text(&t->model, request.path, error),
                         "; set tokenizer"));
    TRY(conversation_set_open(&request, set, error));
    t->state.data_fingerprint = set->fingerprint;
    t->state.template_date = set->uses_date ? set->date_seconds : 0;
    t->profile = conversations_profile(&set->train, &set->held_out);
    return ORTHIC_OK;
}
