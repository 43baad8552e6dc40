#include "data/chat/row_chat.h"

#include "data/chat/messages.h"
#include "files/text.h"

orthic_status conversation_rules_check(const conversation_rules *rules, orthic_error *error) {
    const bool has_prompt = *rules->prompt_field;
    const int64_t length = (int64_t)strlen(rules->system_prompt);
    if (has_prompt != (*rules->completion_field != '\0') && !(has_prompt && rules->is_for_prompts))
        return FAIL(error, ORTHIC_INVALID, "%s is set, but %s is not; a conversation needs both",
                    named_field_key(!has_prompt), named_field_key(has_prompt));
    if (has_prompt && strcmp(rules->prompt_field, rules->completion_field) == 0)
        return FAIL(error, ORTHIC_INVALID, "prompt_field and completion_field are both '%.200s'",
                    rules->prompt_field);
    if (utf8_valid_length(rules->system_prompt, length) < length)
        return FAIL(error, ORTHIC_INVALID, "system_prompt is not UTF-8");
    return ORTHIC_OK;
}

static void drop_null_members(json_t *value) {
    const char *key;
    json_t *member;
    void *spare;
    for (size_t i = 0; i < json_array_size(value); i++)
        drop_null_members(json_array_get(value, i));
    json_object_foreach_safe (value, spare, key, member)
        if (json_is_null(member))
            json_object_del(value, key);
        else
            drop_null_members(member);
}

/* The strings of tables have not been checked. */
static bool is_utf8(const json_t *value) {
    const int64_t length = (int64_t)json_string_length(value);
    bool is_valid = length == 0 || utf8_valid_length(json_string_value(value), length) == length;
    const char *key;
    json_t *member;
    for (size_t i = 0; i < json_array_size(value); i++)
        is_valid &= is_utf8(json_array_get(value, i));
    json_object_foreach ((json_t *)value, key, member)
        is_valid &= is_utf8(member);
    return is_valid;
}

/* As an absent key, or an empty cell of CSV. */
static bool is_empty(const json_t *value) {
    return json_is_unset(value) ||
           (json_is_string(value) &&
            is_blank(json_string_value(value), (int64_t)json_string_length(value)));
}

/* The shortest that reads back as the same number, as Python writes it. */
static json_t *real_text(const json_t *real) {
    char text[40] = "";
    for (int digits = 15; digits <= 17; digits++) {
        text[json_dumpb(real, text, sizeof text - 1,
                        JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits))] = '\0';
        json_t *back = json_loads(text, JSON_DECODE_ANY, NULL);
        const bool is_same = json_equal(back, real);
        json_decref(back);
        if (is_same)
            break;
    }
    return json_string(text);
}

/* Gives a new reference. A number or a boolean, as in a column of classes, becomes its text. */
static orthic_status text_of(const json_t *value, const char *name, json_t **text,
                             orthic_error *error) {
    *text = NULL;
    if (json_is_unset(value))
        return FAIL(error, ORTHIC_BAD_DATA, "'%.200s' is null", name);
    if (json_is_array(value) || json_is_object(value))
        return FAIL(error, ORTHIC_BAD_DATA, "'%.200s' is %s; it must be a string", name,
                    json_describe(value).text);
    *text = json_is_string(value) ? json_incref((json_t *)value)
            : json_is_integer(value)
                ? json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value))
            : json_is_real(value) ? real_text(value)
                                  : json_string(json_is_true(value) ? "true" : "false");
    return chat_check_memory(!*text, error);
}

static orthic_status add_field(chat *made, const json_t *value, const char *name, const char *role,
                               orthic_error *error) {
    const bool is_answer = strcmp(role, "assistant") == 0;
    json_t *text;
    TRY(text_of(value, name, &text, error));
    const orthic_status status =
        is_answer && is_empty(text)
            ? FAIL(error, ORTHIC_BAD_DATA, "'%.200s' is empty, so there is nothing to learn", name)
            : chat_add_text(made, role, text, is_answer, error);
    json_decref(text);
    return status;
}

static orthic_status add_list(chat *made, const json_t *list, const char *name, bool may_be_learned,
                              orthic_error *error) {
    if (!json_is_array(list))
        return FAIL(error, ORTHIC_BAD_DATA, "'%.200s' is %s; it must be a list of messages", name,
                    json_describe(list).text);
    for (size_t i = 0; i < json_array_size(list); i++)
        TRY(error_prefix(error,
                         chat_add_message(made, json_array_get(list, i), may_be_learned, error),
                         "message %zu of '%.200s': ", i + 1, name));
    return ORTHIC_OK;
}

static orthic_status add_whole(chat *made, const json_t *row, const char *name,
                               orthic_error *error) {
    json_t *list;
    TRY(json_unwrap(json_object_get(row, name), name, &list, error));
    const orthic_status status = add_list(made, list, name, true, error);
    json_decref(list);
    return status;
}

/* `side` is 0 for the prompt, and 1 for the completion. */
static orthic_status add_side(chat *made, const json_t *row, const char *name, int side,
                              orthic_error *error) {
    const json_t *value = row_field(row, name);
    if (!value) {
        error_set(error, ORTHIC_BAD_DATA, "it has no '%.200s'; set %s to one of its keys:", name,
                  named_field_key(side));
        return list_fields(row, "", error);
    }
    const json_t *first = json_array_get(value, 0);
    if (json_object_get(first, "role") || json_object_get(first, "from"))
        return add_list(made, value, name, side == 1, error);
    if (json_array_size(value) == 0 && json_object_size(value) == 0)
        return add_field(made, value, name, side == 1 ? "assistant" : "user", error);
    error_set(error, ORTHIC_BAD_DATA,
              "'%.200s' is %s; it must be a string or a list of messages, so set %s to a part:",
              name, json_describe(value).text, named_field_key(side));
    return list_fields(value, name, error);
}

/* LLaMA-Factory's earlier turns: pairs of an instruction and its answer. */
static orthic_status add_history(chat *made, const json_t *row, orthic_error *error) {
    json_t *pairs;
    if (is_empty(json_object_get(row, "history")))
        return ORTHIC_OK;
    TRY(json_unwrap(json_object_get(row, "history"), "history", &pairs, error));
    bool has_pairs = json_is_array(pairs);
    orthic_status status = ORTHIC_OK;
    for (size_t i = 0; has_pairs && status == ORTHIC_OK && i < 2 * json_array_size(pairs); i++)
        if ((has_pairs = json_array_size(json_array_get(pairs, i / 2)) == 2))
            status = add_field(made, json_array_get(json_array_get(pairs, i / 2), i % 2), "history",
                               i % 2 ? "assistant" : "user", error);
    json_decref(pairs);
    return has_pairs ? status
                     : FAIL(error, ORTHIC_BAD_DATA,
                            "'history' must be a list of pairs of an instruction and its answer");
}

/* Replaces `first` by both texts, with a blank line between them. */
static orthic_status join_paragraphs(json_t **first, const json_t *second, orthic_error *error) {
    byte_buffer both = {0};
    const int failures =
        buffer_append(&both, json_string_value(*first), (int64_t)json_string_length(*first),
                      NULL) ||
        buffer_append(&both, "\n\n", both.count > 0 ? 2 : 0, NULL) ||
        buffer_append(&both, json_string_value(second), (int64_t)json_string_length(second), NULL);
    json_decref(*first);
    *first = failures ? NULL : json_stringn_nocheck(both.data, (size_t)both.count);
    free(both.data);
    return chat_check_memory(!*first, error);
}

static orthic_status add_instruction(chat *made, const json_t *row, orthic_error *error) {
    json_t *prompt, *input = NULL;
    TRY(add_history(made, row, error));
    orthic_status status =
        text_of(json_object_get(row, "instruction"), "instruction", &prompt, error);
    if (status == ORTHIC_OK && !is_empty(json_object_get(row, "input")))
        status = text_of(json_object_get(row, "input"), "input", &input, error);
    if (input)
        status = join_paragraphs(&prompt, input, error);
    if (status == ORTHIC_OK)
        status = chat_add_text(made, "user", prompt, false, error);
    json_decref(prompt);
    json_decref(input);
    return status;
}

static orthic_status add_system(chat *made, const json_t *own, const char *preset,
                                orthic_error *error) {
    for (size_t i = 0; i < json_array_size(made->messages); i++)
        if (has_role(json_array_get(made->messages, i), "system") ||
            has_role(json_array_get(made->messages, i), "developer"))
            return ORTHIC_OK;
    if (is_empty(own) && !*preset)
        return ORTHIC_OK;
    json_t *text;
    if (is_empty(own))
        text = json_string(preset);
    else
        TRY(text_of(own, "system", &text, error));
    TRY(chat_check_memory(
        json_array_insert_new(made->messages, 0,
                              json_pack("{ss so}", "role", "system", "content", text)),
        error));
    byte_buffer *flags = &made->is_learned;
    TRY(buffer_append(flags, "", 1, error));
    memmove(flags->data + 1, flags->data, (size_t)flags->count - 1);
    flags->data[0] = false;
    return ORTHIC_OK;
}

/* As in TRL, no tools are None, and chat_template_kwargs overrule all other variables. */
static orthic_status add_variables(chat *made, const json_t *row, bool has_tools,
                                   orthic_error *error) {
    const json_t *own_tools = json_object_get(row, "tools"),
                 *own_kwargs = json_object_get(row, "chat_template_kwargs");
    json_t *tools = NULL, *kwargs = NULL;
    orthic_status status = ORTHIC_OK;
    if (has_tools && !is_empty(own_tools))
        status = json_unwrap(own_tools, "tools", &tools, error);
    if (status == ORTHIC_OK && !is_empty(own_kwargs))
        status = json_unwrap(own_kwargs, "chat_template_kwargs", &kwargs, error);
    if (status == ORTHIC_OK && !json_is_unset(tools) && !json_is_array(tools))
        status = FAIL(error, ORTHIC_BAD_DATA, "'tools' is %s; it must be a list",
                      json_describe(tools).text);
    if (status == ORTHIC_OK && !json_is_unset(kwargs) && !json_is_object(kwargs))
        status = FAIL(error, ORTHIC_BAD_DATA, "'chat_template_kwargs' is %s; it must be an object",
                      json_describe(kwargs).text);
    if (status == ORTHIC_OK)
        status = chat_check_memory(
            (json_array_size(tools) > 0 && json_object_set(made->variables, "tools", tools)) ||
                (json_is_object(kwargs) && json_object_update(made->variables, kwargs)),
            error);
    json_decref(tools);
    json_decref(kwargs);
    return status;
}

static orthic_status add_messages(chat *made, const json_t *row, row_form form,
                                  form_columns columns, bool needs_answer, orthic_error *error) {
    if (form == FORM_NONE) {
        error_set(error, ORTHIC_BAD_DATA, "it %s of its keys:",
                  needs_answer ? NO_KNOWN_FORM " to two" : NO_KNOWN_PROMPT " to one");
        return list_fields(row, "", error);
    }
    if (!columns.second)
        return add_whole(made, row, columns.first, error);
    TRY(form == FORM_ALPACA ? add_instruction(made, row, error)
                            : add_side(made, row, columns.first, 0, error));
    if (!needs_answer && (!*columns.second || is_empty(row_field(row, columns.second))))
        return ORTHIC_OK;
    return form == FORM_ALPACA
               ? add_field(made, json_object_get(row, "output"), "output", "assistant", error)
               : add_side(made, row, columns.second, 1, error);
}

static bool has_learned_turn(const chat *made) {
    return made->is_learned.count > 0 &&
           memchr(made->is_learned.data, true, (size_t)made->is_learned.count);
}

orthic_status chat_of_row(json_t *row, bool has_structs, const conversation_rules *rules,
                          chat *made, row_form *form, orthic_error *error) {
    *made = (chat){.messages = json_array(), .variables = json_object()};
    TRY(chat_check_memory(!made->messages || !made->variables, error));
    if (!json_is_object(row))
        return FAIL(error, ORTHIC_BAD_DATA, "it must be an object, as in {\"messages\": [...]}");
    if (!is_utf8(row))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "it is not UTF-8; convert the file, as with iconv -f windows-1252 -t utf-8");
    const char *key;
    json_t *column;
    json_object_foreach (has_structs ? row : NULL, key, column)
        drop_null_members(column);
    const bool is_named = *rules->prompt_field;
    *form = is_named ? FORM_NAMED_FIELDS : form_of_row(row);
    if (rules->is_for_prompts && !is_named)
        *form = form_of_prompt(row);
    const form_columns columns =
        is_named ? (form_columns){.first = rules->prompt_field, .second = rules->completion_field}
                 : columns_of_form(*form);
    TRY(add_messages(made, row, *form, columns, !rules->is_for_prompts, error));
    if (!rules->is_for_prompts && !has_learned_turn(made))
        return FAIL(error, ORTHIC_BAD_DATA, "'%.200s' has no assistant's turn to learn from",
                    columns.second ? columns.second : columns.first);
    /* With named fields, a column called `system` or `tools` may mean something else. */
    TRY(add_system(made, is_named ? NULL : json_object_get(row, "system"), rules->system_prompt,
                   error));
    return add_variables(made, row, !is_named || json_is_array(row_field(row, columns.first)),
                         error);
}
