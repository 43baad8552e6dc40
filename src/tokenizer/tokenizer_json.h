/* The JSON of a tokenizer's files. A token may hold U+0000, which jansson refuses in a key. In
 * memory, strings therefore have the bytes 1 1 for U+0000, and 1 2 for U+0001. */
#pragma once

#include "files/document.h"

/* `path` is for messages. A file that is absent, with no `text->data`, gives an empty object. */
orthic_status tokenizer_json_parse(const char *path, const byte_buffer *text, json_t **object,
                                   orthic_error *error);

/* Replaces `text`. A NULL `object` counts as a failed allocation. */
orthic_status tokenizer_json_write(const json_t *object, byte_buffer *text, orthic_error *error);

/* Appends the bytes that a string stands for, which are never more than its own. */
orthic_status tokenizer_json_unescape(const char *string, byte_buffer *bytes, orthic_error *error);

/* The reverse. `string` has room for twice `count` bytes and a zero. */
void tokenizer_json_escape(const char *bytes, int64_t count, char *string);

/* A token is its text, or an object with that as `content`. NULL for anything else. */
static inline const char *token_text(const json_t *token) {
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}
