#include "tokenizer/tokenizer_json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const in_files[] = {"\\u0000", "\\u0001"};
static const char *const in_memory[] = {"\\u0001\\u0001", "\\u0001\\u0002"};

/* JSON can write a control character only as an escape, so replacing those finds them all. */
static orthic_status replace_escapes(const char *text, int64_t count, const char *const from[2],
                                     const char *const to[2], byte_buffer *out,
                                     orthic_error *error) {
    const size_t length = strlen(from[0]);
    int64_t done = 0;
    for (int64_t at = 0; at < count; at++) {
        if (text[at] != '\\')
            continue;
        const int which = strncmp(text + at, from[0], length) != 0;
        if (strncmp(text + at, from[which], length) != 0) {
            at++;
            continue;
        }
        TRY(buffer_append(out, text + done, at - done, error));
        TRY(buffer_append(out, to[which], (int64_t)strlen(to[which]), error));
        done = at + (int64_t)length, at = done - 1;
    }
    return buffer_append(out, text + done, count - done, error);
}

/* One huge integer, such as an unbounded model_max_length, makes all of a file's numbers reals. */
static bool restore_integers(json_t *object) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);
        const double number = json_real_value(value);
        if (json_is_real(value) && number == floor(number) && fabs(number) < 0x1p53 &&
            json_object_iter_set_new(object, at, json_integer((json_int_t)number)) != 0)
            return false;
    }
    return true;
}

orthic_status tokenizer_json_parse(const char *path, const byte_buffer *text, json_t **object,
                                   orthic_error *error) {
    byte_buffer own = {0};
    orthic_status status = ORTHIC_OK;
    *object = NULL;
    if (!text->data)
        status = buffer_append(&own, "{}", 2, error);
    else if (strstr(text->data, in_files[0]) || strstr(text->data, in_files[1]))
        status = replace_escapes(text->data, text->count, in_files, in_memory, &own, error);
    if (status == ORTHIC_OK)
        status = json_parse_object(path, own.data ? &own : text, object, error);
    free(own.data);
    if (status != ORTHIC_OK || !json_is_real(json_object_get(*object, "model_max_length")) ||
        restore_integers(*object))
        return status;
    json_decref(*object);
    *object = NULL;
    return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", path);
}

orthic_status tokenizer_json_write(const json_t *object, byte_buffer *text, orthic_error *error) {
    char *written = json_text(object, JSON_INDENT(2));
    if (!written)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokenizer");
    text->count = 0;
    const orthic_status status =
        replace_escapes(written, (int64_t)strlen(written), in_memory, in_files, text, error);
    free(written);
    return status;
}

orthic_status tokenizer_json_unescape(const char *string, byte_buffer *bytes, orthic_error *error) {
    for (const char *escape; (escape = strchr(string, 1)) && escape[1]; string = escape + 2) {
        TRY(buffer_append(bytes, string, escape - string, error));
        TRY(buffer_append(bytes, &(char){(char)(escape[1] - 1)}, 1, error));
    }
    return buffer_append(bytes, string, (int64_t)strlen(string), error);
}

void tokenizer_json_escape(const char *bytes, int64_t count, char *string) {
    for (const char *end = bytes + count; bytes < end; bytes++) {
        const bool is_escaped = *bytes == 0 || *bytes == 1;
        if (is_escaped)
            *string++ = 1;
        *string++ = (char)(*bytes + is_escaped);
    }
    *string = '\0';
}
