#include "data/chat/messages.h"

#include "base/sizes.h"
#include "data/rows/json_rows.h"

orthic_status json_unwrap(const json_t *value, const char *name, json_t **inner,
                          orthic_error *error) {
    *inner = NULL;
    if (json_is_string(value))
        return error_prefix(error,
                            json_parse_exactly(json_string_value(value),
                                               (int64_t)json_string_length(value), inner, error),
                            "'%.200s' is a string, so it must hold JSON: ", name);
    *inner = json_incref((json_t *)value);
    return ORTHIC_OK;
}

static orthic_status find_role(const json_t *name, const char **role, orthic_error *error) {
    static const struct {
        const char *name, *role;
    } roles[] = {{"system", "system"},    {"developer", "developer"},
                 {"user", "user"},        {"assistant", "assistant"},
                 {"tool", "tool"},        {"ipython", "ipython"},
                 {"human", "user"},       {"gpt", "assistant"},
                 {"observation", "tool"}, {"function_call", "assistant"}};
    for (int i = 0; i < COUNT_OF(roles); i++)
        if (json_is_text(name, roles[i].name)) {
            *role = roles[i].role;
            return ORTHIC_OK;
        }
    error_set(error, ORTHIC_BAD_DATA, "its role %s is unknown; the roles are",
              json_describe(name).text);
    for (int i = 0; i < COUNT_OF(roles); i++)
        error_suffix(error, ORTHIC_BAD_DATA, "%s %s", i ? "," : "", roles[i].name);
    return ORTHIC_BAD_DATA;
}

/* NULL without memory. */
static json_t *copy_without_nulls(const json_t *object) {
    json_t *copy = json_object(), *member;
    const char *key;
    json_object_foreach ((json_t *)object, key, member)
        if (!json_is_null(member) && json_object_set_nocheck(copy, key, member))
            json_decref(copy), copy = NULL;
    return copy;
}

/* LLaMA-Factory's function_call has one call as JSON in its value, or a list of them. */
static orthic_status wrap_calls(json_t *message, const json_t *value, orthic_error *error) {
    json_t *functions;
    TRY(json_unwrap(value, "value", &functions, error));
    json_t *calls = json_array();
    int failures = json_object_set(message, "tool_calls", calls) ||
                   json_object_set_new(message, "content", json_string(""));
    const bool is_list = json_array_size(functions) > 0;
    for (size_t i = 0; i < (is_list ? json_array_size(functions) : 1); i++)
        failures |= json_array_append_new(
            calls, json_pack("{ss sO}", "type", "function", "function",
                             is_list ? json_array_get(functions, i) : functions));
    json_decref(calls);
    json_decref(functions);
    return chat_check_memory(failures, error);
}

static orthic_status check_call(const json_t *call, orthic_error *error) {
    const json_t *inner = json_object_get(call, "function"),
                 *function = json_is_unset(inner) ? call : inner;
    return json_is_string(json_object_get(function, "name"))
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA, "its tool call %s names no function",
                      json_describe(call).text);
}

/* Templates ask whether a message has the key, so an empty list is removed. */
static orthic_status clean_calls(json_t *message, orthic_error *error) {
    json_t *calls = json_object_get(message, "tool_calls");
    if (calls && !json_is_array(calls))
        return FAIL(error, ORTHIC_BAD_DATA, "its tool_calls are %s; they must be a list",
                    json_describe(calls).text);
    if (json_array_size(calls) == 0)
        json_object_del(message, "tool_calls");
    else
        for (size_t i = 0; i < json_array_size(calls); i++) {
            TRY(check_call(json_array_get(calls, i), error));
            TRY(chat_check_memory(
                json_array_set_new(calls, i, copy_without_nulls(json_array_get(calls, i))), error));
        }
    return ORTHIC_OK;
}

static orthic_status check_content(const json_t *message, orthic_error *error) {
    const json_t *content = json_object_get(message, "content");
    const bool is_result = has_role(message, "tool") || has_role(message, "ipython");
    if (!content)
        return json_object_get(message, "tool_calls")
                   ? ORTHIC_OK
                   : FAIL(error, ORTHIC_BAD_DATA, "it has neither content nor tool_calls");
    if (json_is_string(content) || is_result)
        return ORTHIC_OK;
    if (!json_is_array(content))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its content is %s; it must be a string or a list of parts",
                    json_describe(content).text);
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        if (!json_is_text(json_object_get(part, "type"), "text") ||
            !json_is_string(json_object_get(part, "text")))
            return FAIL(error, ORTHIC_BAD_DATA, "its content has the part %s, which is not text",
                        json_describe(part).text);
    }
    return ORTHIC_OK;
}

static orthic_status convert(json_t *message, orthic_error *error) {
    const bool is_sharegpt = !json_object_get(message, "role");
    const json_t *name = json_object_get(message, is_sharegpt ? "from" : "role");
    json_t *value = json_object_get(message, is_sharegpt ? "value" : "content");
    const char *role;
    if (!name)
        return FAIL(error, ORTHIC_BAD_DATA, "it has neither 'role' nor 'from'");
    TRY(find_role(name, &role, error));
    if (value && json_is_text(name, "function_call"))
        TRY(wrap_calls(message, value, error));
    else if (value)
        TRY(chat_check_memory(json_object_set(message, "content", value), error));
    TRY(chat_check_memory(json_object_set_new(message, "role", json_string(role)), error));
    if (is_sharegpt)
        json_object_del(message, "from"), json_object_del(message, "value");
    TRY(clean_calls(message, error));
    return check_content(message, error);
}

static orthic_status append(chat *self, json_t *message, bool is_learned, orthic_error *error) {
    TRY(chat_check_memory(json_array_append_new(self->messages, message), error));
    return buffer_append(&self->is_learned, &is_learned, sizeof is_learned, error);
}

orthic_status chat_add_message(chat *self, const json_t *given, bool may_be_learned,
                               orthic_error *error) {
    if (!json_is_object(given))
        return FAIL(error, ORTHIC_BAD_DATA, "it is %s; it must be an object with role and content",
                    json_describe(given).text);
    const json_t *weight = json_object_get(given, "weight");
    const bool has_no_weight =
        json_is_false(weight) || (json_is_number(weight) && json_number_value(weight) == 0);
    json_t *message = copy_without_nulls(given);
    const orthic_status status = message ? convert(message, error) : chat_check_memory(1, error);
    if (status == ORTHIC_OK)
        return append(self, message,
                      may_be_learned && !has_no_weight && has_role(message, "assistant"), error);
    json_decref(message);
    return status;
}

orthic_status chat_add_text(chat *self, const char *role, json_t *text, bool is_learned,
                            orthic_error *error) {
    return append(self, json_pack("{ss sO}", "role", role, "content", text), is_learned, error);
}
