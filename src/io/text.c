#include "io/text.h"

#include <stdlib.h>
#include <string.h>

enum { REPLACEMENT = 0xfffd };

static bool starts_with(const char *bytes, int64_t count, const char *mark, int64_t length) {
    return count >= length && memcmp(bytes, mark, (size_t)length) == 0;
}

static bool is_utf16(const char *bytes, int64_t count) {
    return starts_with(bytes, count, "\xfe\xff", 2) ||
           (starts_with(bytes, count, "\xff\xfe", 2) &&
            !starts_with(bytes, count, "\xff\xfe\0\0", 4));
}

bool text_is_binary(const char *start, int64_t count) {
    return !is_utf16(start, count) && memchr(start, 0, (size_t)count);
}

static int encode_utf8(uint32_t code, char *out) {
    static const unsigned char first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out[0] = (char)(first_bits[more] | code >> 6 * more);
    for (int i = 1; i <= more; i++)
        out[i] = (char)(0x80 | (code >> 6 * (more - i) & 0x3f));
    return more + 1;
}

/* Unit 0 is the byte order mark. */
static uint32_t utf16_unit(const char *bytes, int64_t index) {
    const unsigned char *pair = (const unsigned char *)bytes + 2 * index;
    const int high = bytes[0] == '\xff';
    return (uint32_t)pair[high] << 8 | pair[1 - high];
}

static orthic_status convert_utf16(byte_buffer *buffer, int64_t start, orthic_error *error) {
    const int64_t units = (buffer->count - start) / 2, room = 3 * units;
    TRY(buffer_reserve(buffer, room, error));
    /* Moved out of the way of the result, which takes at most three bytes a unit. */
    const char *from =
        memmove(buffer->data + start + room, buffer->data + start, (size_t)(2 * units));
    buffer->count = start;
    for (int64_t i = 1; i < units; i++) {
        uint32_t code = utf16_unit(from, i);
        if (code >> 10 == 0x36 && i + 1 < units && utf16_unit(from, i + 1) >> 10 == 0x37)
            code = 0x10000 + ((code & 0x3ff) << 10 | (utf16_unit(from, ++i) & 0x3ff));
        buffer->count +=
            encode_utf8(code >> 11 == 0x1b ? REPLACEMENT : code, buffer->data + buffer->count);
    }
    return ORTHIC_OK;
}

orthic_status text_normalize(byte_buffer *buffer, int64_t start, orthic_error *error) {
    if (is_utf16(buffer->data + start, buffer->count - start))
        TRY(convert_utf16(buffer, start, error));
    char *to = buffer->data + start;
    const char *from = to, *end = buffer->data + buffer->count;
    if (starts_with(from, end - from, "\xef\xbb\xbf", 3))
        from += 3;
    const bool cr_ends_lines = !memchr(from, '\n', (size_t)(end - from));
    for (; from < end; from++)
        if (*from != '\r' || from + 1 == end || from[1] != '\n')
            *to++ = (char)(*from == '\r' && cr_ends_lines ? '\n' : *from);
    *to = '\0';
    buffer->count = to - buffer->data;
    return ORTHIC_OK;
}

/* 0 for a byte that starts no character. */
static int character_length(unsigned char first) {
    return first < 0x80   ? 1
           : first < 0xc2 ? 0
           : first < 0xe0 ? 2
           : first < 0xf0 ? 3
           : first < 0xf5 ? 4
                          : 0;
}

/* Some first bytes narrow the second: no overlong forms, surrogates or codes past U+10FFFF. */
static bool continues(const utf8_filter *filter, unsigned char byte) {
    const int first = filter->count == 1 ? filter->held[0] : 0;
    return byte >= (first == 0xe0   ? 0xa0
                    : first == 0xf0 ? 0x90
                                    : 0x80) &&
           byte <= (first == 0xed   ? 0x9f
                    : first == 0xf4 ? 0x8f
                                    : 0xbf);
}

int utf8_filter_push(utf8_filter *filter, unsigned char byte, char out[8]) {
    int written = 0;
    if (filter->count > 0 && !continues(filter, byte))
        written = encode_utf8(REPLACEMENT, out), filter->count = 0;
    filter->held[filter->count++] = byte;
    const int length = character_length(filter->held[0]);
    if (filter->count < length)
        return written;
    filter->count = 0;
    memcpy(out + written, filter->held, (size_t)length);
    return written + (length ? length : encode_utf8(REPLACEMENT, out + written));
}
