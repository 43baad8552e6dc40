#include "data/chat/chat_template.h"

#include "data/chat/messages.h"

static orthic_status add_token_names(chat_template *self, orthic_error *error) {
    byte_buffer bytes = {0};
    const char *key;
    json_t *token;
    int failures = 0;
    json_object_foreach (self->tokenizer ? self->tokenizer->named : NULL, key, token) {
        bytes.count = 0;
        failures |= token_text(token) &&
                    (tokenizer_json_unescape(token_text(token), &bytes, NULL) ||
                     json_object_set_new(self->variables, key,
                                         json_stringn_nocheck(bytes.data, (size_t)bytes.count)));
    }
    free(bytes.data);
    return chat_check_memory(failures, error);
}

orthic_status chat_template_open(const byte_buffer *source, const text_tokenizer *tokenizer,
                                 int64_t date_seconds, chat_template *made, orthic_error *error) {
    *made =
        (chat_template){.variables = json_pack("{sn sn sI}", "tools", "documents",
                                               "strftime_now_seconds", (json_int_t)date_seconds),
                        .tokenizer = tokenizer,
                        .mentions_tools = strstr(source->data, "tools") != NULL};
    TRY(chat_check_memory(!made->variables, error));
    TRY(add_token_names(made, error));
    return template_parse(source->data, source->count, &made->parsed, error);
}

void chat_template_close(chat_template *self) {
    template_destroy(self->parsed);
    json_decref(self->variables);
    *self = (chat_template){0};
}

orthic_status chat_template_render(const chat_template *self, const json_t *variables,
                                   json_t *messages, bool add_generation_prompt, byte_buffer *text,
                                   orthic_error *error) {
    json_t *all = json_object();
    orthic_status status = chat_check_memory(
        json_object_update(all, self->variables) ||
            (variables && json_object_update(all, (json_t *)variables)) ||
            json_object_set(all, "messages", messages) ||
            json_object_set_new(all, "add_generation_prompt", json_boolean(add_generation_prompt)),
        error);
    if (status == ORTHIC_OK)
        status = error_prefix(error, template_render(self->parsed, all, text, error),
                              "the chat template fails: ");
    json_decref(all);
    json_decref(messages);
    TRY(status);
    return buffer_append(text, "", 0, error); /* even an empty text has data */
}

json_t *chat_template_content(const chat_template *self, json_t *text) {
    return self->needs_parts ? json_pack("[{ss so}]", "type", "text", "text", text) : text;
}

json_t *chat_template_append(const chat_template *self, json_t *messages, const char *role,
                             const char *text) {
    json_t *content = chat_template_content(self, json_string(text));
    if (json_array_append_new(messages, json_pack("{ss so}", "role", role, "content", content)) ==
        0)
        return messages;
    json_decref(messages);
    return NULL;
}

/* NULL without memory. */
static json_t *join_parts(const json_t *parts) {
    byte_buffer text = {0};
    int failures = buffer_reserve(&text, 0, NULL);
    for (size_t i = 0; !failures && i < json_array_size(parts); i++) {
        const json_t *part = json_object_get(json_array_get(parts, i), "text");
        failures =
            buffer_append(&text, json_string_value(part), (int64_t)json_string_length(part), NULL);
    }
    json_t *joined = failures ? NULL : json_stringn_nocheck(text.data, (size_t)text.count);
    free(text.data);
    return joined;
}

/* A tool's result may be any other list. */
static bool is_list_of_parts(const json_t *message, const json_t *content) {
    for (size_t i = 0; i < json_array_size(content); i++)
        if (!json_is_text(json_object_get(json_array_get(content, i), "type"), "text") ||
            !json_is_string(json_object_get(json_array_get(content, i), "text")))
            return false;
    return json_array_size(content) > 0 ||
           (json_is_array(content) && !has_role(message, "tool") && !has_role(message, "ipython"));
}

static orthic_status fit_content(const chat_template *self, json_t *message, orthic_error *error) {
    json_t *content = json_object_get(message, "content");
    if (json_is_string(content) && self->needs_parts)
        content = chat_template_content(self, json_incref(content));
    else if (is_list_of_parts(message, content) && !self->needs_parts &&
             (!self->takes_parts || json_array_size(content) < 2))
        content = join_parts(content);
    else
        return ORTHIC_OK;
    return chat_check_memory(json_object_set_new(message, "content", content), error);
}

/* OpenAI's arguments are a string of JSON, which most templates would put in quotes. */
static orthic_status fit_arguments(json_t *function, orthic_error *error) {
    json_t *arguments = json_object_get(function, "arguments");
    if (!json_is_string(arguments))
        return ORTHIC_OK;
    if (json_string_length(arguments) == 0)
        arguments = json_object();
    else
        TRY(json_unwrap(arguments, "arguments", &arguments, error));
    return chat_check_memory(json_object_set_new(function, "arguments", arguments), error);
}

orthic_status chat_template_fit(const chat_template *self, json_t *messages, orthic_error *error) {
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i),
               *calls = json_object_get(message, "tool_calls");
        TRY(fit_content(self, message, error));
        for (size_t j = 0; !self->takes_argument_strings && j < json_array_size(calls); j++)
            TRY(fit_arguments(function_of_call(json_array_get(calls, j)), error));
    }
    return ORTHIC_OK;
}

const added_token *first_special(const chat_template *self, const char *text, int64_t count,
                                 int64_t *start) {
    for (*start = 0; self->tokenizer && *start < count; ++*start) {
        const added_token *token =
            tokenizer_special_at(self->tokenizer, text + *start, count - *start);
        if (token)
            return token;
    }
    return NULL;
}

const added_token *typed_special(const chat_template *self, const json_t *value) {
    int64_t start;
    const added_token *token =
        first_special(self, json_string_value(value), (int64_t)json_string_length(value), &start);
    for (size_t i = 0; !token && i < json_array_size(value); i++)
        token = typed_special(self, json_array_get(value, i));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if ((token = first_special(self, key, (int64_t)strlen(key), &start)) ||
            (token = typed_special(self, member)))
            break;
    return token;
}
