#include "tokenizer/patterns/matcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "tokenizer/patterns/pattern.h"
#include "tokenizer/tokenizer_json.h"

/* Turns off two faulty optimizations of PCRE2 10.42 where they matter: its JIT may skip an
 * alternative of an atomic group, and it takes two negated properties for disjoint sets. */
static uint32_t flags_of(const text_pattern *pattern, const char *translated) {
    if (pattern->follows_release_0_1)
        return PCRE2_UCP;
    const bool is_atomic = strstr(translated, "(?>") || strstr(translated, ")?+") ||
                           strstr(translated, ")*+") || strstr(translated, ")++");
    return PCRE2_UCP | (is_atomic ? PCRE2_NO_START_OPTIMIZE : 0) |
           (strstr(translated, "\\P{") ? PCRE2_NO_AUTO_POSSESS : 0);
}

orthic_status pattern_compile(const char *regex, text_pattern *pattern, orthic_error *error) {
    byte_buffer given = {0}, own = {0};
    int problem = 0;
    orthic_status status = tokenizer_json_unescape(regex, &given, error);
    if (status == ORTHIC_OK)
        status = pattern->follows_release_0_1 ? pattern_translate_as_0_1(&given, &own, error)
                                              : pattern_translate(&given, &own, error);
    if (status == ORTHIC_OK)
        pattern->code = pcre2_compile((PCRE2_SPTR)own.data, (PCRE2_SIZE)own.count,
                                      PCRE2_UTF | flags_of(pattern, own.data), &problem,
                                      &(PCRE2_SIZE){0}, NULL);
    free(given.data);
    free(own.data);
    TRY(status);
    if (!pattern->code) {
        PCRE2_UCHAR message[120];
        pcre2_get_error_message(problem, message, sizeof message);
        return FAIL(error, ORTHIC_BAD_DATA, "its pattern '%.200s' is wrong: %s", regex, message);
    }
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE); /* if that fails, it is only slower */
    return ORTHIC_OK;
}

orthic_status pattern_read(const json_t *json, text_pattern *pattern, orthic_error *error) {
    const char *regex = json_string_value(json_object_get(json, "Regex")),
               *literal = json_string_value(json_object_get(json, "String"));
    if (!regex && !literal)
        return FAIL(error, ORTHIC_BAD_DATA, "its pattern is %s; it must be a String or a Regex",
                    json_describe(json).text);
    return regex || !*literal ? pattern_compile(regex ? regex : "", pattern, error)
                              : tokenizer_json_unescape(literal, &pattern->literal, error);
}

void pattern_free(text_pattern *pattern) {
    pcre2_code_free(pattern->code);
    free(pattern->literal.data);
}

bool pattern_is_literal(const text_pattern *pattern, const char *text) {
    return pattern->literal.data && pattern->literal.count == (int64_t)strlen(text) &&
           strcmp(pattern->literal.data, text) == 0;
}

static bool find_literal(matcher *m) {
    const byte_buffer *literal = &m->pattern->literal;
    const char *at = m->text + m->end, *end = m->text + m->count;
    for (; literal->data && (at = memchr(at, *literal->data, (size_t)(end - at))); at++)
        if (end - at >= literal->count && memcmp(at, literal->data, (size_t)literal->count) == 0) {
            m->start = at - m->text, m->end = m->start + literal->count;
            return true;
        }
    return false;
}

/* A group that repeats thousands of times overflows the compiled matcher's stack; the interpreter
 * uses the heap. */
static int find(const matcher *m, int64_t from) {
    const uint32_t flags =
        PCRE2_NO_UTF_CHECK | (m->pattern->follows_release_0_1 ? PCRE2_NOTEMPTY : 0);
    const int found = pcre2_match(m->pattern->code, (PCRE2_SPTR)m->text, (PCRE2_SIZE)m->count,
                                  (PCRE2_SIZE)from, flags, *m->data, NULL);
    return found != PCRE2_ERROR_JIT_STACKLIMIT
               ? found
               : pcre2_match(m->pattern->code, (PCRE2_SPTR)m->text, (PCRE2_SIZE)m->count,
                             (PCRE2_SIZE)from, flags | PCRE2_NO_JIT, *m->data, NULL);
}

orthic_status matcher_next(matcher *m, orthic_error *error) {
    const bool follows_match = m->is_found;
    m->is_found = !m->pattern->code && find_literal(m);
    if (!m->pattern->code || m->end == m->count)
        return ORTHIC_OK;
    if (!*m->data && !(*m->data = pcre2_match_data_create(1, NULL)))
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokenizer");
    for (int64_t from = m->end; !m->is_found;) {
        const int found = find(m, from);
        if (found == PCRE2_ERROR_NOMATCH)
            break;
        if (found < 0)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "the tokenizer's pattern gave up at '%.*s' (PCRE2's error %d)",
                        (int)min_i64(20, m->count - m->end), m->text + m->end, found);
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(*m->data);
        m->is_found = !follows_match || (int64_t)ends[1] > m->end;
        m->start = (int64_t)ends[0], m->end = (int64_t)ends[1];
        do
            from++;
        while (from < m->count && (m->text[from] & 0xc0) == 0x80);
    }
    return ORTHIC_OK;
}
