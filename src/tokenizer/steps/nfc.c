#include "tokenizer/steps/nfc.h"

#include <stdlib.h>
#include <string.h>

#include "tokenizer/characters.h"

enum {
    FIRST_MARK = 0x300, /* characters below it are normal, and join nothing before them */
    MAX_DECOMPOSED = 4, /* the most characters that one decomposes into */
    CODE_BITS = 21,
    PLACE_BITS = 35,
};

/* `tokenizers` has the tables of Unicode 9, so it leaves alone what came later. These are the
 * characters up to Unicode 15 for which that matters, and U+11A7, which utf8proc 2.8 drops after a
 * Hangul syllable. */
static bool is_inert(int32_t code) {
    static const int32_t ranges[][2] = {
        {0x7fd, 0x7fd},     {0x898, 0x89f},     {0x8ca, 0x8d3},     {0x9fe, 0x9fe},
        {0xc3c, 0xc3c},     {0xd3b, 0xd3c},     {0xeba, 0xeba},     {0x11a7, 0x11a7},
        {0x1715, 0x1715},   {0x1abf, 0x1ace},   {0x1df6, 0x1dfa},   {0xa82c, 0xa82c},
        {0x10d24, 0x10d27}, {0x10eab, 0x10eac}, {0x10efd, 0x10eff}, {0x10f46, 0x10f50},
        {0x10f82, 0x10f85}, {0x11070, 0x11070}, {0x1133b, 0x1133b}, {0x1145e, 0x1145e},
        {0x11839, 0x1183a}, {0x11930, 0x11943}, {0x119e0, 0x119e0}, {0x11a34, 0x11a99},
        {0x11d42, 0x11d97}, {0x11f41, 0x11f42}, {0x16ff0, 0x16ff1}, {0x1e08f, 0x1e08f},
        {0x1e130, 0x1e136}, {0x1e2ae, 0x1e2ef}, {0x1e4ec, 0x1e4ef}};
    for (int i = 0; i < COUNT_OF(ranges) && ranges[i][0] <= code; i++)
        if (code <= ranges[i][1])
            return true;
    return code == STRAY_BYTE;
}

/* Whether it may move or compose with what precedes it: a mark, or a later part of a syllable. */
static bool continues_cluster(int32_t code) {
    if (code < FIRST_MARK)
        return false;
    const utf8proc_category_t category = utf8proc_category(code);
    return ((category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME) ||
            (code >= 0x1161 && code <= 0x11c2)) &&
           !is_inert(code);
}

static uint64_t class_of(int32_t code) {
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int by_value(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* A stable sort of each run of marks by their classes. That of utf8proc takes quadratic time. */
static void order_marks(int32_t *codes, int64_t count, uint64_t *keys) {
    for (int64_t start = 0; start < count;) {
        int64_t run = 0;
        for (; start + run < count && class_of(codes[start + run]) > 0; run++)
            keys[run] = (class_of(codes[start + run]) << PLACE_BITS | (uint64_t)run) << CODE_BITS |
                        (uint64_t)codes[start + run];
        if (run > 1)
            qsort(keys, (size_t)run, sizeof *keys, by_value);
        for (int64_t i = 0; i < run; i++)
            codes[start + i] = (int32_t)(keys[i] & ((1u << CODE_BITS) - 1));
        start += run + 1;
    }
}

/* [start, end) is one character and those that continue it, `characters` in all. */
static orthic_status rewrite_cluster(rewriter *w, int64_t start, int64_t end, int64_t characters,
                                     byte_buffer *work, orthic_error *error) {
    const char *text = w->source.text;
    const int64_t room = MAX_DECOMPOSED * characters + 1;
    work->count = 0;
    TRY(buffer_reserve(work, room * (int64_t)(sizeof(uint64_t) + sizeof(int32_t)), error));
    uint64_t *keys = (uint64_t *)work->data;
    int32_t *codes = (int32_t *)(keys + room);
    int64_t count = 0;
    for (int64_t at = start; at < end;) {
        const character next = first_character(text + at, end - at);
        count += utf8proc_decompose_char(next.code, codes + count, MAX_DECOMPOSED,
                                         UTF8PROC_DECOMPOSE, NULL);
        at += next.length;
    }
    if (count == 1 && codes[0] == first_character(text + start, end - start).code)
        return ORTHIC_OK;
    order_marks(codes, count, keys);
    const byte_buffer normal = {
        .data = (char *)codes,
        .count = utf8proc_reencode(codes, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE)};
    if (normal.count == end - start && memcmp(normal.data, text + start, (size_t)normal.count) == 0)
        return ORTHIC_OK;
    const byte_buffer first = {.data = normal.data,
                               .count = first_character(normal.data, normal.count).length},
                      rest = {.data = normal.data + first.count,
                              .count = normal.count - first.count};
    if (first.count <= end - start && memcmp(first.data, text + start, (size_t)first.count) == 0)
        return rewrite_put(w, start + first.count, end, end - 1, &rest, error); /* it stays */
    TRY(rewrite_put(w, start, end, start, &first, error));
    return rewrite_put(w, end, end, end - 1, &rest, error);
}

orthic_status nfc_rewrite(rewriter *w, byte_buffer *work, orthic_error *error) {
    const char *text = w->source.text;
    const int64_t count = w->source.count;
    for (int64_t start = 0, end; start < count; start = end) {
        while (start + 1 < count && !((text[start] | text[start + 1]) & 0x80))
            start++;
        const character first = first_character(text + start, count - start);
        end = start + first.length;
        if (is_inert(first.code))
            continue;
        int64_t characters = 1;
        for (; end < count; characters++) {
            const character next = first_character(text + end, count - end);
            if (!continues_cluster(next.code))
                break;
            end += next.length;
        }
        if (characters > 1 || first.code >= FIRST_MARK)
            TRY(rewrite_cluster(w, start, end, characters, work, error));
    }
    return ORTHIC_OK;
}
