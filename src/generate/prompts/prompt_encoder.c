#include "generate/prompts/prompt_encoder.h"

orthic_status prompt_encoder_open(orthic_model *model, const orthic_generate_options *o,
                                  bool needs_answers, prompt_encoder *made, orthic_error *error) {
    const bool is_open = !o->prompt_field && !o->text_field;
    *made = (prompt_encoder){
        .model = model,
        .rules = {.prompt_field = o->prompt_field ? o->prompt_field : "",
                  .completion_field = o->completion_field ? o->completion_field : "",
                  .system_prompt = o->system_prompt ? o->system_prompt
                                                    : model_run_setting(model, "system_prompt"),
                  .is_for_prompts = !needs_answers},
        .has_fields_of_run = is_open && *model_run_setting(model, "prompt_field"),
        .text_field = o->text_field,
        .needs_answers = needs_answers};
    if (made->has_fields_of_run)
        made->rules.prompt_field = model_run_setting(model, "prompt_field");
    if (made->has_fields_of_run && needs_answers && !o->completion_field)
        made->rules.completion_field = model_run_setting(model, "completion_field");
    if (o->text_field && needs_answers)
        return FAIL(error, ORTHIC_INVALID,
                    "text_field is set, but exact match needs conversations; set prompt_field and "
                    "completion_field instead");
    if (o->text_field && (o->prompt_field || o->system_prompt))
        return FAIL(error, ORTHIC_INVALID,
                    "text_field is continued without the chat template, so %s cannot go with it",
                    o->prompt_field ? "prompt_field" : "system_prompt");
    TRY(conversation_rules_check(&made->rules, error));
    return model_open_codec(model, error);
}

void prompt_encoder_close(prompt_encoder *e) {
    tokenizer_memory_free(&e->memory);
    free(e->rendering.data);
    free(e->tokens.data);
    json_decref(e->expected);
}

/* The fields that the loss reads, so that exact match and the loss see the same rows. */
static field_list scored_fields(const prompt_encoder *e) {
    const conversation_rules *rules = &e->rules;
    if (!e->has_fields_of_run)
        return conversation_fields(rules->prompt_field, rules->completion_field);
    const field_list of_forms = conversation_fields("", "");
    field_list fields = {.purpose = FIELDS_OF_PROMPTS,
                         .names = {rules->prompt_field, rules->completion_field},
                         .count = 2,
                         .key_count = 2 + of_forms.key_count};
    for (int i = 0; i < of_forms.count; i++)
        fields.names[fields.count++] = of_forms.names[i];
    return fields;
}

field_list prompt_fields(const prompt_encoder *e) {
    if (e->needs_answers)
        return scored_fields(e);
    field_list fields = {.keeps_all = true};
    if (e->text_field) {
        fields.names[fields.count++] = e->text_field;
    } else if (*e->rules.prompt_field && !e->has_fields_of_run) {
        fields.purpose = FIELDS_NAMED, fields.names[fields.count++] = e->rules.prompt_field;
    } else {
        fields.purpose = FIELDS_OF_PROMPTS;
        if (e->has_fields_of_run)
            fields.names[fields.count++] = e->rules.prompt_field;
        for (row_form form = FORM_MESSAGES; form <= FORM_ALPACA; form++)
            fields.names[fields.count++] = columns_of_form(form).first;
        if (!e->model->has_template)
            fields.names[fields.count++] = "text";
    }
    fields.key_count = fields.count;
    return fields;
}

static orthic_status encode_text(prompt_encoder *e, const char *text, int64_t count,
                                 orthic_error *error) {
    const orthic_status status =
        codec_read_prompt(&e->model->codec, &e->memory, text, count, &e->tokens, error);
    return status == ORTHIC_INVALID ? (error->status = ORTHIC_BAD_DATA) : status;
}

static orthic_status encode_field(prompt_encoder *e, const json_t *row, const char *field,
                                  orthic_error *error) {
    const char *text;
    int64_t count;
    TRY(row_text(row, field, &text, &count, error));
    return encode_text(e, text, count, error);
}

/* Takes a last assistant's turn off the messages. */
static orthic_status take_expected(prompt_encoder *e, json_t *messages, orthic_error *error) {
    const size_t count = json_array_size(messages);
    json_t *last = json_array_get(messages, count - 1);
    const bool has_answer = has_role(last, "assistant");
    if (count == (size_t)has_answer)
        return FAIL(error, ORTHIC_BAD_DATA, "it has no message to answer");
    if (e->needs_answers) {
        TRY(chat_template_fit(&(chat_template){.takes_argument_strings = true}, messages, error));
        e->expected = json_incref(json_object_get(last, "content"));
        if (!has_answer || !json_is_string(e->expected) || json_object_get(last, "tool_calls"))
            return FAIL(error, ORTHIC_BAD_DATA,
                        "it does not end with an assistant's text to compare the answer with");
    }
    if (has_answer)
        json_array_remove(messages, count - 1);
    return ORTHIC_OK;
}

static orthic_status encode_chat(prompt_encoder *e, const chat *conversation, row_form form,
                                 orthic_error *error) {
    json_t *messages = conversation->messages;
    TRY(take_expected(e, messages, error));
    const json_t *last =
        json_object_get(json_array_get(messages, json_array_size(messages) - 1), "content");
    e->is_empty = json_is_text(last, "");
    if (!e->model->has_template && form >= FORM_PROMPT_COMPLETION &&
        json_array_size(messages) == 1 && json_is_string(last))
        return encode_text(e, json_string_value(last), (int64_t)json_string_length(last), error);
    const chat_format *format = &e->model->format;
    const chat_template *template;
    e->blames_model = true;
    TRY(model_open_format(e->model, error));
    e->blames_model = false;
    TRY(chat_format_choose(format, conversation->variables, &template, error));
    TRY(chat_template_fit(template, messages, error));
    TRY(chat_template_render(template, conversation->variables, json_incref(messages), true,
                             &e->rendering, error));
    e->closing = chat_format_closing(format, template);
    if (!(e->typed = typed_special(template, messages)))
        e->typed = typed_special(template, conversation->variables);
    TRY(chat_format_encode(format, &e->memory, &e->rendering, &e->tokens, NULL, error));
    return e->tokens.count > 0 ? ORTHIC_OK
                               : FAIL(error, ORTHIC_BAD_DATA, "the chat template gives no token");
}

static bool has_own_fields(const prompt_encoder *e, const json_t *row) {
    return *e->rules.prompt_field &&
           (!e->has_fields_of_run || form_of_prompt(row) == FORM_NONE ||
            (row_field(row, e->rules.prompt_field) &&
             (!e->needs_answers || row_field(row, e->rules.completion_field))));
}

static orthic_status encode_object(prompt_encoder *e, json_t *row, bool has_structs,
                                   conversation_rules rules, orthic_error *error) {
    chat conversation;
    row_form form;
    orthic_status status = chat_of_row(row, has_structs, &rules, &conversation, &form, error);
    if (status == ORTHIC_OK)
        status = encode_chat(e, &conversation, form, error);
    chat_free(&conversation);
    return status;
}

orthic_status prompt_encode(prompt_encoder *e, json_t *row, bool has_structs, orthic_error *error) {
    json_decref(e->expected);
    e->tokens.count = 0, e->closing = NULL, e->typed = NULL, e->expected = NULL,
    e->is_empty = false;
    conversation_rules rules = e->rules;
    if (json_is_string(row) && e->text_field)
        return encode_text(e, json_string_value(row), (int64_t)json_string_length(row), error);
    if (json_is_string(row)) {
        json_t *whole = json_pack("{sO}", "prompt", row);
        TRY(chat_check_memory(!whole, error));
        rules.prompt_field = rules.completion_field = "";
        const orthic_status status = encode_object(e, whole, false, rules, error);
        json_decref(whole);
        return status;
    }
    if (e->text_field)
        return encode_field(e, row, e->text_field, error);
    if (!has_own_fields(e, row))
        rules.prompt_field = rules.completion_field = "";
    if (!e->model->has_template && !e->needs_answers && !*rules.prompt_field &&
        !*rules.system_prompt && form_of_prompt(row) == FORM_NONE && json_object_get(row, "text"))
        return encode_field(e, row, "text", error);
    return encode_object(e, row, has_structs, rules, error);
}
