/* The work of Python's str. Parts of a string share its bytes. */
#pragma once

#include "template/text/unicode.h"
#include "template/values/value.h"

enum { LEFT_SIDE = 1, RIGHT_SIDE = 2, BOTH_SIDES = 3 };

static inline const char *string_end(value string) { return string.text + string.count; }
static inline value string_between(const char *start, const char *end) {
    return string_value(start, end - start);
}

/* Where code point `index` starts, counted from the end if negative, and at most at either end. */
orthic_status string_seek(runtime *r, value string, int64_t index, const char **at);
/* `found` is NULL if there is none. */
orthic_status string_find(runtime *r, value string, value part, bool last, const char **found);
/* `characters` is a string, or None for whitespace. Keeps the mark of `safe`. */
orthic_status string_strip(runtime *r, value string, value characters, int sides, value *made);

/* A negative `most` is no limit. `separator` is a string, or None for runs of whitespace. */
orthic_status string_split(runtime *r, value string, value separator, int64_t most, bool from_end,
                           value *list);
orthic_status string_lines(runtime *r, value string, bool keep_ends, value *list);
orthic_status string_replace(runtime *r, value string, value old, value replacement, int64_t most,
                             value *made);

typedef enum {
    ALL_LOWER,
    ALL_UPPER,
    CAPITALIZED,
    FILTER_TITLE, /* a word starts after whitespace, a hyphen or an opening bracket */
    METHOD_TITLE, /* a word starts after anything but a letter */
} case_style;
orthic_status string_change_case(runtime *r, value string, case_style style, value *made);

/* HTML's escapes, unless the string is marked safe; the result is. */
orthic_status string_escape(runtime *r, value string, value *made);
