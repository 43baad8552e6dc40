/* Single characters of a text that need not be UTF-8. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <utf8proc.h>

enum { STRAY_BYTE = -1, CODE_POINTS = 0x110000 };

typedef struct {
    int32_t code; /* STRAY_BYTE for one byte that is not UTF-8 */
    int32_t length;
} character;

/* The first and the last of `count` > 0 bytes. */
static inline character first_character(const char *text, int64_t count) {
    int32_t code = (unsigned char)*text;
    const int64_t length =
        code < 0x80 ? 1 : utf8proc_iterate((const utf8proc_uint8_t *)text, count, &code);
    return length > 0 ? (character){.code = code, .length = (int32_t)length}
                      : (character){.code = STRAY_BYTE, .length = 1};
}

static inline character last_character(const char *text, int64_t count) {
    int32_t length = 1;
    while (length < 4 && length < count && (text[count - length] & 0xc0) == 0x80)
        length++;
    const character found = first_character(text + count - length, length);
    return found.length == length ? found : (character){.code = STRAY_BYTE, .length = 1};
}

/* Unicode's White_Space. */
static inline bool is_white_space(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}
