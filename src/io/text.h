/* Encodings and line ends. */
#pragma once

#include "io/files.h"

/* Judges by a file's first bytes: text has no zeros, unless it is UTF-16 with a byte order mark. */
bool text_is_binary(const char *start, int64_t count);

/* Makes clean UTF-8 of the buffer from `start` on: UTF-16 is converted, a byte order mark dropped,
 * and CRLF becomes LF, as does CR in a text without LF. Other bytes stay, whatever their encoding.
 */
orthic_status text_normalize(byte_buffer *buffer, int64_t start, orthic_error *error);

/* Turns any bytes into whole, valid UTF-8 characters. Start from {0}. */
typedef struct {
    unsigned char held[4];
    int count;
} utf8_filter;

/* Writes what `byte` completes, with U+FFFD for broken characters, and returns its length. */
int utf8_filter_push(utf8_filter *filter, unsigned char byte, char out[8]);
