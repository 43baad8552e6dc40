/* A tokenizer's pattern, compiled, and its matches in a text. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "files/document.h"

/* Start from {0}, which matches nothing. */
typedef struct {
    pcre2_code *code;         /* NULL for a literal */
    byte_buffer literal;      /* not empty, if it is one */
    bool follows_release_0_1; /* PCRE2 reads it its own way, and it never matches empty */
} text_pattern;

/* Free it after a failure too. Strings are as in tokenizer_json.h. `json` is {"String": ...} or
 * {"Regex": ...}. */
orthic_status pattern_read(const json_t *json, text_pattern *pattern, orthic_error *error);
orthic_status pattern_compile(const char *regex, text_pattern *pattern, orthic_error *error);
void pattern_free(text_pattern *pattern);

bool pattern_is_literal(const text_pattern *pattern, const char *text);

/* Start from one with its first four fields set. */
typedef struct {
    const text_pattern *pattern;
    pcre2_match_data **data; /* one thread's; allocated when it is first needed */
    const char *text;        /* UTF-8 */
    int64_t count;
    bool is_found;
    int64_t start, end; /* of the latest match */
} matcher;

/* Finds the next match, or clears `is_found`. As in Oniguruma, an empty one cannot be where the one
 * before ended. */
orthic_status matcher_next(matcher *m, orthic_error *error);
