#include "generate/prompts/row_echo.h"

#include "data/chat/chat.h"
#include "files/text.h"

static bool is_utf8(const char *text, size_t bytes) {
    return utf8_valid_length(text, (int64_t)bytes) == (int64_t)bytes;
}

/* parquet_values.h gives an empty object for a type that it lacks. */
bool echo_can_write(const json_t *value) {
    bool can = json_is_object(value) ? json_object_size(value) > 0
               : json_is_string(value)
                   ? is_utf8(json_string_value(value), json_string_length(value))
                   : true;
    const char *key;
    json_t *member;
    for (size_t i = 0; i < json_array_size(value); i++)
        can &= echo_can_write(json_array_get(value, i));
    json_object_foreach ((json_t *)value, key, member)
        can &= echo_can_write(member);
    return can;
}

/* Takes over the reference. NULL counts as a failed allocation. */
static orthic_status append_json(json_t *value, byte_buffer *line, orthic_error *error) {
    char *text = value ? json_text(value, JSON_ENCODE_ANY) : NULL;
    const orthic_status status =
        text ? buffer_append_text(line, text, error) : chat_check_memory(1, error);
    free(text);
    json_decref(value);
    return status;
}

/* In JSON a line break can only be white space, as is the indentation after it. */
static orthic_status append_on_one_line(const char *source, int64_t count, byte_buffer *line,
                                        orthic_error *error) {
    for (int64_t start = 0, end; start < count; start = end) {
        for (end = start; end < count && source[end] != '\n' && source[end] != '\r';)
            end++;
        TRY(buffer_append(line, source + start, end - start, error));
        TRY(buffer_append(line, " ", end > start && source[end - 1] == ',', error));
        while (end < count && strchr(" \t\r\n", source[end]))
            end++;
    }
    return ORTHIC_OK;
}

/* NULL without memory. */
static json_t *without_output(json_t *row) {
    json_t *copy = json_object(), *output = json_object_get(row, "output");
    char key[64] = "original_output";
    for (int number = 2; json_object_get(row, key); number++)
        snprintf(key, sizeof key, "original_output_%d", number);
    /* json_copy would drop a member for which it has no memory. */
    if (json_object_update(copy, row) || (output && json_object_set(copy, key, output)))
        json_decref(copy), copy = NULL;
    json_object_del(copy, "output");
    return copy;
}

orthic_status echo_row(json_t *row, const char *source, int64_t count, byte_buffer *line,
                       orthic_error *error) {
    const int64_t start = line->count;
    const char *key;
    json_t *member;
    json_object_foreach (row, key, member)
        if (!is_utf8(key, strlen(key)) || (json_is_string(member) && !echo_can_write(member)))
            return FAIL(error, ORTHIC_BAD_DATA, "its column '%.200s' is not UTF-8", key);
    if (json_is_string(row) && !echo_can_write(row))
        return FAIL(error, ORTHIC_BAD_DATA, "it is not UTF-8");
    if (json_is_string(row))
        TRY(append_json(json_pack("{sO}", "prompt", row), line, error));
    else if (!source || json_object_get(row, "output"))
        TRY(append_json(without_output(row), line, error));
    else
        TRY(append_on_one_line(source, count, line, error));
    line->count = strrchr(line->data + start, '}') - line->data;
    static const char member_start[] = ", \"output\": ";
    return buffer_append(line, member_start, sizeof member_start - 1, error);
}

orthic_status echo_answer(const char *answer, size_t bytes, byte_buffer *line,
                          orthic_error *error) {
    TRY(append_json(json_stringn_nocheck(answer, bytes), line, error));
    return buffer_append(line, "}", 1, error);
}
