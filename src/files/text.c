#include "files/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { REPLACEMENT = 0xfffd };

static bool starts_with(const char *bytes, int64_t count, const char *mark, int64_t length) {
    return count >= length && memcmp(bytes, mark, (size_t)length) == 0;
}

bool text_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

void text_append(char *text, size_t room, const char *format, ...) {
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, room - used, format, arguments);
    va_end(arguments);
}

static bool is_utf16(const char *bytes, int64_t count) {
    return starts_with(bytes, count, "\xfe\xff", 2) ||
           (starts_with(bytes, count, "\xff\xfe", 2) &&
            !starts_with(bytes, count, "\xff\xfe\0\0", 4));
}

bool text_is_binary(const char *start, int64_t count) {
    return !is_utf16(start, count) && memchr(start, 0, (size_t)count);
}

int utf8_encode(uint32_t code, char out[4]) {
    static const unsigned char first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out[0] = (char)(first_bits[more] | code >> 6 * more);
    for (int i = 1; i <= more; i++)
        out[i] = (char)(0x80 | (code >> 6 * (more - i) & 0x3f));
    return more + 1;
}

static uint32_t unit_at(const text_form *form, const char *bytes, int64_t index) {
    const unsigned char *unit = (const unsigned char *)bytes + index * (1 + form->is_utf16);
    return form->is_utf16 ? (uint32_t)unit[!form->is_big_endian] << 8 | unit[form->is_big_endian]
                          : *unit;
}

/* Returns the units of the byte order mark. */
static int64_t recognize(text_form *form, const byte_buffer *raw) {
    const bool utf16 = is_utf16(raw->data, raw->count);
    *form = (text_form){
        .is_known = true, .is_utf16 = utf16, .is_big_endian = utf16 && raw->data[0] == '\xfe'};
    bool has_cr = false, has_lf = false;
    for (int64_t i = 0; i < raw->count / (1 + utf16) && !has_lf; i++)
        has_cr |= unit_at(form, raw->data, i) == '\r', has_lf = unit_at(form, raw->data, i) == '\n';
    form->cr_ends_lines = has_cr && !has_lf;
    return utf16 ? 1 : starts_with(raw->data, raw->count, "\xef\xbb\xbf", 3) ? 3 : 0;
}

orthic_status text_clean(text_form *form, byte_buffer *raw, bool is_last, byte_buffer *clean,
                         orthic_error *error) {
    int64_t i = form->is_known ? 0 : recognize(form, raw);
    const text_form is = *form;
    const int64_t units = raw->count / (1 + is.is_utf16);
    TRY(buffer_reserve(clean, is.is_utf16 ? 3 * units : units, error));
    const char *from = raw->data;
    char *to = clean->data + clean->count;
    for (; i < units - !is_last; i++) { /* the last unit may start a pair */
        uint32_t code = unit_at(&is, from, i);
        const uint32_t next = i + 1 < units ? unit_at(&is, from, i + 1) : 0;
        if (code == '\r' && next == '\n')
            continue;
        if (code >> 10 == 0x36 && next >> 10 == 0x37)
            code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff)), i++;
        if (is.is_utf16 && code >= 0x80)
            to += utf8_encode(code >> 11 == 0x1b ? REPLACEMENT : code, to);
        else
            *to++ = (char)(code == '\r' && is.cr_ends_lines ? '\n' : code);
    }
    *to = '\0';
    clean->count = to - clean->data;
    buffer_drop_start(raw, is_last ? raw->count : i * (1 + is.is_utf16));
    return ORTHIC_OK;
}

orthic_status text_read(const char *path, int64_t limit, byte_buffer *clean, orthic_error *error) {
    byte_buffer raw = {0};
    orthic_status status = buffer_append_file(&raw, path, limit, error);
    if (status == ORTHIC_OK)
        status = text_clean(&(text_form){0}, &raw, true, clean, error);
    free(raw.data);
    return status;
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

int64_t utf8_valid_length(const char *text, int64_t count) {
    int64_t valid = 0;
    while (valid < count) {
        const unsigned char *at = (const unsigned char *)text + valid;
        uint64_t word = UINT64_MAX;
        if (count - valid >= (int64_t)sizeof word)
            memcpy(&word, at, sizeof word);
        if (!(word & 0x8080808080808080u)) { /* all ASCII */
            valid += sizeof word;
            continue;
        }
        const int length = character_length(*at);
        if (length == 0 || length > count - valid)
            break;
        for (int i = 1; i < length; i++)
            if (!continues(&(utf8_filter){.held = {*at}, .count = i}, at[i]))
                return valid;
        valid += length;
    }
    return valid;
}

int utf8_filter_push(utf8_filter *filter, unsigned char byte, char out[8]) {
    int written = 0;
    if (filter->count > 0 && !continues(filter, byte))
        written = utf8_encode(REPLACEMENT, out), filter->count = 0;
    filter->held[filter->count++] = byte;
    const int length = character_length(filter->held[0]);
    if (filter->count < length)
        return written;
    filter->count = 0;
    memcpy(out + written, filter->held, (size_t)length);
    return written + (length ? length : utf8_encode(REPLACEMENT, out + written));
}
