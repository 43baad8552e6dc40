/* Which characters could steer a terminal. The Python extension includes this header too. */
#pragma once

#include <string.h>

#include "base/sizes.h"
#include "files/text.h"

typedef struct {
    uint32_t code; /* the byte itself, unless is_utf8 */
    int bytes;
    bool is_utf8, is_control;
} character;

/* C0, DEL, C1, the line and paragraph separators, and the bidirectional overrides and isolates. */
static inline bool is_control_code(uint32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* `count` is at least 1. A byte that is not UTF-8 counts as a control character: alone it may be
 * C1, and with the next write it may complete one. */
static inline character first_character(const char *text, int64_t count) {
    const unsigned char first = (unsigned char)*text;
    const int bytes = first < 0x80 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    if (utf8_valid_length(text, min_i64(count, bytes)) < bytes)
        return (character){.code = first, .bytes = 1, .is_control = true};
    uint32_t code = bytes == 1 ? first : first & 0x7fu >> bytes;
    for (int i = 1; i < bytes; i++)
        code = code << 6 | ((unsigned char)text[i] & 0x3f);
    return (character){
        .code = code, .bytes = bytes, .is_utf8 = true, .is_control = is_control_code(code)};
}

/* Overwrites each byte of each control character with '?', which leaves one line of UTF-8. */
static inline void mask_control_characters(char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        const character c = first_character(text, end - text);
        if (c.is_control)
            memset(text, '?', (size_t)c.bytes);
        text += c.bytes;
    }
}
