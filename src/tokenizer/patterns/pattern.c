#include "tokenizer/patterns/pattern.h"

#include <string.h>

#include "base/sizes.h"
#include "tokenizer/patterns/pattern_atoms.h"

#define DIGITS "0123456789"
#define WORD "[" PATTERN_WORD "]"

enum { MAX_DEPTH = 200 };

typedef struct {
    pattern_reader r;
    bool dot_takes_newline, is_extended; /* the flags m and x */
    int depth;
    /* The last literal, while another one could continue its string. */
    int32_t previous;
    const char *previous_start;
} translator;

static orthic_status read_alternatives(translator *t);

static void skip_comments(translator *t) {
    pattern_reader *r = &t->r;
    while (r->at < r->end) {
        if (pattern_skip(r, "(?#")) {
            while (r->at < r->end && !pattern_skip(r, ")"))
                r->at += *r->at == '\\' && r->at + 1 < r->end ? 2 : 1;
        } else if (t->is_extended && *r->at == '#') {
            r->at += strcspn(r->at, "\n");
        } else if (t->is_extended && *r->at && strchr(" \t\n\r\f", *r->at)) {
            r->at++;
        } else {
            return;
        }
    }
}

/* The length of ?, *, +, {n}, {n,}, {,m} or {n,m}; or 0. Any other brace is a literal. */
static size_t quantifier_length(const char *at) {
    if (*at != '{')
        return *at && strchr("?*+", *at);
    const size_t low = strspn(at + 1, DIGITS), comma = at[1 + low] == ',',
                 high = strspn(at + 1 + low + comma, DIGITS), inside = low + comma + high;
    return low + high > 0 && at[1 + inside] == '}' ? inside + 2 : 0;
}

/* Puts all that was emitted from `start` on into a group. */
static orthic_status enclose(pattern_reader *r, int64_t start) {
    const int64_t count = r->out->count - start;
    TRY(pattern_emit(r, "(?:)"));
    memmove(r->out->data + start + 3, r->out->data + start, (size_t)count);
    memcpy(r->out->data + start, (char[]){'(', '?', ':'}, 3);
    return ORTHIC_OK;
}

/* After an interval, + repeats it, where PCRE2 would make it possessive; and after {n}, ? makes it
 * optional, not lazy. */
static orthic_status read_quantifier(translator *t, int64_t atom) {
    pattern_reader *r = &t->r;
    const char *start = r->at;
    const size_t length = quantifier_length(start);
    const bool is_interval = *start == '{';
    r->at += length;
    TRY(buffer_append(r->out, start, 1, r->error));
    TRY(pattern_emit(r, is_interval && start[1] == ',' ? "0" : ""));
    TRY(buffer_append(r->out, start + 1, (int64_t)length - 1, r->error));
    if (*r->at == '+' || *r->at == '?') {
        if (is_interval && (*r->at == '+' || !memchr(start, ',', length)))
            TRY(enclose(r, atom));
        TRY(buffer_append(r->out, r->at++, 1, r->error));
    }
    skip_comments(t);
    const size_t another = quantifier_length(r->at);
    r->at += another;
    return another ? pattern_refuse(r, start, "") : ORTHIC_OK;
}

/* Reads up to the group's closing parenthesis, and past it if the group is `closed`. */
static orthic_status read_group_body(translator *t, bool closed) {
    if (++t->depth > MAX_DEPTH)
        return FAIL(t->r.error, ORTHIC_BAD_DATA, "its pattern nests over %d groups", MAX_DEPTH);
    TRY(read_alternatives(t));
    t->depth--;
    if (closed && !pattern_skip(&t->r, ")"))
        return FAIL(t->r.error, ORTHIC_BAD_DATA, "its pattern is wrong: a ( is not closed");
    return pattern_emit(&t->r, ")");
}

/* After "(?". Flags that stand alone open a group that takes in all later alternatives: a(?i)b|c
 * is a(?i:b|c). */
static orthic_status read_flags(translator *t, const char *start) {
    pattern_reader *r = &t->r;
    const translator outer = *t;
    for (bool is_on = true; *r->at && strchr("imx-", *r->at); r->at++) {
        is_on &= *r->at != '-';
        r->ignores_case = *r->at == 'i' ? is_on : r->ignores_case;
        t->dot_takes_newline = *r->at == 'm' ? is_on : t->dot_takes_newline;
        t->is_extended = *r->at == 'x' ? is_on : t->is_extended;
    }
    const bool closed = pattern_skip(r, ":");
    if (!closed && (r->at == outer.r.at || !pattern_skip(r, ")"))) {
        r->at += r->at < r->end;
        return pattern_refuse(r, start, "");
    }
    TRY(pattern_emit(r, r->ignores_case == outer.r.ignores_case ? "(?:"
                        : r->ignores_case                       ? "(?i:"
                                                                : "(?-i:"));
    TRY(read_group_body(t, closed));
    r->ignores_case = outer.r.ignores_case;
    t->dot_takes_newline = outer.dot_takes_newline, t->is_extended = outer.is_extended;
    return ORTHIC_OK;
}

/* The length of an opening that means the same in PCRE2, or 0. */
static size_t opening_length(const char *at) {
    static const char *const openings[] = {"(?=", "(?!", "(?<=", "(?<!", "(?>"};
    static const char name[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS;
    if (at[1] != '?')
        return at[1] != '*';
    for (int i = 0; i < COUNT_OF(openings); i++)
        if (strncmp(at, openings[i], strlen(openings[i])) == 0)
            return strlen(openings[i]);
    const char *close = at[2] == '<' ? ">" : at[2] == '\'' ? "'" : at[2] == '(' ? ")" : NULL;
    const size_t length = close ? strspn(at + 3, at[2] == '(' ? DIGITS : name) : 0;
    const bool is_bare_condition = length && strncmp(at + 3 + length, "))", 2) == 0;
    return length && at[3 + length] == *close && !is_bare_condition ? length + 4 : 0;
}

static orthic_status read_group(translator *t) {
    pattern_reader *r = &t->r;
    const char *start = r->at;
    const size_t length = opening_length(start);
    if (length == 0 && pattern_skip(r, "(?"))
        return read_flags(t, start);
    if (length == 0) {
        r->at += strcspn(start, ")");
        pattern_skip(r, ")");
        return pattern_refuse(r, start, "");
    }
    r->at += length, t->previous = NO_CHARACTER;
    TRY(buffer_append(r->out, start, (int64_t)length, r->error));
    TRY(read_group_body(t, true));
    t->previous = NO_CHARACTER;
    return ORTHIC_OK;
}

/* The translation of a dot or an anchor, which is then read; or NULL. */
static const char *read_fixed(translator *t) {
    static const char *const pairs[][2] = {
        {"^", "(?:\\A|(?<=\\n)(?!\\z))"},
        {"$", "(?=\\n|\\z)"},
        {"\\A", "\\A"},
        {"\\z", "\\z"},
        {"\\Z", "(?=\\n?\\z)"},
        {"\\b", "(?-i:(?<=" WORD ")(?!" WORD ")|(?<!" WORD ")(?=" WORD "))"},
        {"\\B", "(?-i:(?<=" WORD ")(?=" WORD ")|(?<!" WORD ")(?!" WORD "))"},
        {"(*FAIL)", "(?!)"},
    };
    if (pattern_skip(&t->r, "."))
        return t->dot_takes_newline ? "(?s:.)" : "[^\\n]";
    for (int i = 0; i < COUNT_OF(pairs); i++)
        if (pattern_skip(&t->r, pairs[i][0]))
            return pairs[i][1];
    return NULL;
}

static orthic_status read_term(translator *t) {
    pattern_reader *r = &t->r;
    const char *start = r->at;
    const int64_t atom = r->out->count;
    if (quantifier_length(start)) {
        r->at += quantifier_length(start);
        return pattern_refuse(r, start, " with nothing to repeat");
    }
    const char *fixed = read_fixed(t);
    const bool is_group = !fixed && *start == '(';
    int32_t literal = NO_CHARACTER;
    TRY(fixed ? pattern_emit(r, fixed) : is_group ? read_group(t) : pattern_read_atom(r, &literal));
    skip_comments(t);
    const bool is_repeated = quantifier_length(r->at),
               is_in_string =
                   !is_repeated || strncmp(r->at, "{1}", 3) == 0 || strncmp(r->at, "{1,1}", 5) == 0;
    if (r->ignores_case && is_in_string && pattern_pair_folds(t->previous, literal))
        return pattern_refuse(r, t->previous_start, PATTERN_FOLDING);
    if (!is_group || !is_in_string)
        t->previous = r->ignores_case && is_in_string ? literal : NO_CHARACTER;
    t->previous_start = is_group ? t->previous_start : start;
    return is_repeated ? read_quantifier(t, atom) : ORTHIC_OK;
}

static orthic_status read_alternatives(translator *t) {
    pattern_reader *r = &t->r;
    bool has_several = false;
    for (skip_comments(t); r->at < r->end && *r->at != ')'; skip_comments(t)) {
        if (pattern_skip(r, "|")) {
            has_several = true, t->previous = NO_CHARACTER;
            TRY(pattern_emit(r, "|"));
        } else {
            TRY(read_term(t));
        }
    }
    t->previous = has_several ? NO_CHARACTER : t->previous;
    return ORTHIC_OK;
}

orthic_status pattern_translate(const byte_buffer *pattern, byte_buffer *out, orthic_error *error) {
    translator t = {.r = {.at = pattern->data,
                          .end = pattern->data + pattern->count,
                          .out = out,
                          .error = error},
                    .previous = NO_CHARACTER};
    TRY(pattern_emit(&t.r, ""));
    TRY(read_alternatives(&t));
    return t.r.at == t.r.end
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA, "its pattern is wrong: a ) closes no group");
}

orthic_status pattern_translate_as_0_1(const byte_buffer *pattern, byte_buffer *out,
                                       orthic_error *error) {
    bool in_class = false;
    TRY(buffer_append(out, "", 0, error));
    for (const char *at = pattern->data; *at;) {
        const int64_t length = *at == '\\' && at[1] ? 2 : 1;
        const char *other = strncmp(at, "\\S", 2) == 0   ? "[^" PATTERN_SPACES "]"
                            : strncmp(at, "\\s", 2) != 0 ? NULL
                            : in_class                   ? PATTERN_SPACES
                                                         : "[" PATTERN_SPACES "]";
        TRY(buffer_append(out, other ? other : at, other ? (int64_t)strlen(other) : length, error));
        in_class = *at == '[' || (in_class && *at != ']');
        at += length;
    }
    return ORTHIC_OK;
}
