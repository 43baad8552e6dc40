/* Encodings, line ends, and small operations on strings. */
#pragma once

#include "files/files.h"

/* Judges by a file's first bytes: text has no zeros, unless it is UTF-16 with a byte order mark. */
bool text_is_binary(const char *start, int64_t count);

/* What a text's first block showed. Start from {0}. */
typedef struct {
    bool is_known, is_utf16, is_big_endian, cr_ends_lines;
} text_form;

/* Moves `raw` to the end of `clean` as clean UTF-8: UTF-16 is converted, a byte order mark dropped,
 * and CRLF becomes LF, as does CR if the first block has no LF. Other bytes stay, whatever their
 * encoding. Unless `is_last`, a few bytes may stay in `raw`, to be continued. */
orthic_status text_clean(text_form *form, byte_buffer *raw, bool is_last, byte_buffer *clean,
                         orthic_error *error);

/* All of a file, cleaned. More than `limit` bytes are an error. */
orthic_status text_read(const char *path, int64_t limit, byte_buffer *clean, orthic_error *error);

/* Of the whole characters at the start of `text`, up to the first byte that is not UTF-8. */
int64_t utf8_valid_length(const char *text, int64_t count);
int utf8_encode(uint32_t code, char out[4]);

bool text_ends_with(const char *text, const char *end);

/* Appends to a string in a char array, and cuts what does not fit. */
#define TEXT_APPEND(array, ...) text_append(array, sizeof(array), __VA_ARGS__)
void text_append(char *text, size_t room, const char *format, ...) PRINTF_LIKE(3, 4);

/* Turns any bytes into whole, valid UTF-8 characters. Start from {0}. */
typedef struct {
    unsigned char held[4];
    int count;
} utf8_filter;

/* Writes what `byte` completes, with U+FFFD for broken characters, and returns its length. */
int utf8_filter_push(utf8_filter *filter, unsigned char byte, char out[8]);
