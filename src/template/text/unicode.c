#include "template/text/unicode.h"

#include <stdlib.h>

#include "base/sizes.h"

/* In a table of cases, every `stride`th code point has its other case `shift` further on. */
typedef struct {
    uint32_t first, last, stride;
    int32_t shift;
} code_range;

#include "template/text/unicode_tables.inc"

static int place_in_range(const void *code, const void *row) {
    const code_range *range = row;
    const uint32_t wanted = *(const uint32_t *)code;
    return (wanted > range->last) - (wanted < range->first);
}

#define ROW_OF(code, table) \
    bsearch(&(code), table, COUNT_OF(table), sizeof *(table), place_in_range)

static bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

uint32_t next_code_point(const char **at, const char *end) {
    uint32_t code = (unsigned char)*(*at)++;
    if (code < 0x80)
        return code;
    code &= code < 0xe0 ? 0x1f : code < 0xf0 ? 0x0f : 0x07;
    while (*at < end && is_continuation(**at))
        code = code << 6 | (*(*at)++ & 0x3f);
    return code;
}

uint32_t previous_code_point(const char *start, const char **at) {
    const char *end = (*at)--;
    while (*at > start && is_continuation(**at))
        --*at;
    const char *first = *at;
    return next_code_point(&first, end);
}

int64_t code_point_count(const char *text, int64_t count) {
    int64_t starts = 0;
    for (int64_t i = 0; i < count; i++)
        starts += !is_continuation(text[i]);
    return starts;
}

bool unicode_ends_line(uint32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

bool unicode_is_space(uint32_t code) {
    return code == ' ' || code == '\t' || code == 0x1f || unicode_ends_line(code) || code == 0xa0 ||
           code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x202f ||
           code == 0x205f || code == 0x3000;
}

bool unicode_is_assigned(uint32_t code) { return code < 0x80 || !ROW_OF(code, unassigned); }

bool unicode_is_printable(uint32_t code) {
    return code < 0x80 ? code >= ' ' && code < 0x7f : !ROW_OF(code, unprintable);
}

bool unicode_change_case(uint32_t *code, letter_case to) {
    if (*code < 0x80) {
        if ((*code | 0x20) >= 'a' && (*code | 0x20) <= 'z')
            *code = to == LOWER_CASE ? *code | 0x20 : *code & ~0x20U;
        return true;
    }
    if (to == LOWER_CASE ? ROW_OF(*code, special_lower) : ROW_OF(*code, special_upper))
        return false;
    if (to == TITLE_CASE && ROW_OF(*code, special_title))
        return false;
    const code_range *run =
        to == LOWER_CASE ? ROW_OF(*code, lower_runs) : ROW_OF(*code, upper_runs);
    if (run && (*code - run->first) % run->stride == 0)
        *code += (uint32_t)run->shift;
    return true;
}
