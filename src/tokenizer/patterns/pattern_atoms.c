#include "tokenizer/patterns/pattern_atoms.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <inttypes.h>
#include <pcre2.h>
#include <string.h>

#include "base/sizes.h"
#include "files/text.h"
#include "tokenizer/characters.h"

orthic_status pattern_emit(pattern_reader *r, const char *text) {
    return buffer_append(r->out, text, (int64_t)strlen(text), r->error);
}

orthic_status pattern_refuse(const pattern_reader *r, const char *start, const char *detail) {
    return FAIL(r->error, ORTHIC_BAD_DATA, "its pattern has '%.*s'%s, which is not supported",
                (int)utf8_valid_length(start, min_i64(r->at - start, 60)), start, detail);
}

bool pattern_skip(pattern_reader *r, const char *text) {
    if (strncmp(r->at, text, strlen(text)) != 0)
        return false;
    r->at += strlen(text);
    return true;
}

/* PCRE2 folds one character to one. Oniguruma also folds these to several, and back. */
static bool folds_to_several(int32_t low, int32_t high) {
    static const int32_t ranges[][2] = {{0xdf, 0xdf},     {0x130, 0x130},   {0x149, 0x149},
                                        {0x1f0, 0x1f0},   {0x390, 0x390},   {0x3b0, 0x3b0},
                                        {0x587, 0x587},   {0x1e96, 0x1e9a}, {0x1e9e, 0x1e9e},
                                        {0x1f50, 0x1f56}, {0x1f80, 0x1ffc}, {0xfb00, 0xfb17}};
    for (int i = 0; i < COUNT_OF(ranges); i++)
        if (low <= ranges[i][1] && high >= ranges[i][0])
            return true;
    return false;
}

static int32_t folded(int32_t c) {
    return c == 0x17f ? 's' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_armenian(int32_t c) { return c >= 0x531 && c <= 0x586; }

bool pattern_pair_folds(int32_t first, int32_t second) {
    if (first == NO_CHARACTER || second == NO_CHARACTER)
        return false;
    const int32_t a = folded(first), b = folded(second);
    const bool is_iota = b == 0x399 || b == 0x3b9;
    return (a == 's' && (b == 's' || b == 't')) ||
           (a == 'f' && (b == 'f' || b == 'i' || b == 'l')) || (a == 0x2bc && b == 'n') ||
           (a == 'a' && b == 0x2be) || (b >= 0x300 && b <= 0x345) || (a >= 0x386 && is_iota) ||
           (is_armenian(a) && is_armenian(b));
}

static int32_t read_utf8(pattern_reader *r) {
    const character next = first_character(r->at, r->end - r->at);
    r->at += next.length;
    return next.code;
}

static int32_t read_hex(pattern_reader *r, int least, int most) {
    int32_t code = 0;
    int count = 0;
    for (; count < most && isxdigit((unsigned char)*r->at); count++, r->at++)
        code = code * 16 + (*r->at <= '9' ? *r->at - '0' : (*r->at | 0x20) - 'a' + 10);
    return count >= least ? code : NO_CHARACTER;
}

/* One character, written as itself or as an escape. */
static orthic_status read_character(pattern_reader *r, int32_t *code) {
    static const char letters[] = "tnrfvae", controls[] = "\t\n\r\f\v\a\x1b";
    const char *start = r->at;
    const bool is_escape = pattern_skip(r, "\\");
    *code = r->at < r->end ? read_utf8(r) : NO_CHARACTER;
    if (is_escape && *code > 0 && *code < 0x80 && isalnum(*code)) {
        const char *letter = strchr(letters, *code);
        if (*code == 'x' && pattern_skip(r, "{")) {
            *code = read_hex(r, 1, 7);
            *code = pattern_skip(r, "}") ? *code : NO_CHARACTER;
        } else if (*code == 'x') { /* from 0x80 on, that is a byte of UTF-8 */
            *code = read_hex(r, 1, 2);
            *code = *code < 0x80 ? *code : NO_CHARACTER;
        } else {
            *code = *code == 'u' ? read_hex(r, 4, 4)
                    : letter     ? controls[letter - letters]
                                 : NO_CHARACTER;
        }
    }
    return *code == NO_CHARACTER ? pattern_refuse(r, start, "") : ORTHIC_OK;
}

static orthic_status emit_character(pattern_reader *r, int32_t code) {
    char text[16];
    snprintf(text, sizeof text, "\\x{%" PRIx32 "}", (uint32_t)code);
    return pattern_emit(r, text);
}

static bool pcre2_knows(const char *escape) {
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)escape, PCRE2_ZERO_TERMINATED, PCRE2_UTF,
                                     &(int){0}, &(PCRE2_SIZE){0}, NULL);
    const bool is_known = code;
    pcre2_code_free(code);
    return is_known;
}

/* A set of characters that an escape stands for. */
typedef struct {
    char items[96];  /* for use in brackets */
    bool is_negated; /* then it cannot share its brackets */
    bool is_uncased; /* no member has another case outside of it, or folds to several */
} character_set;

/* After \p or \P. Since 10.40, PCRE2 takes a script's bare name for its Script_Extensions. */
static orthic_status read_property(pattern_reader *r, const char *start, character_set *set) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_- ";
    const bool has_braces = pattern_skip(r, "{"),
               is_negated = (start[1] == 'P') != pattern_skip(r, "^");
    const char *name = r->at;
    const int length = (int)min_i64((int64_t)strspn(name, letters), 64);
    r->at += has_braces ? (int64_t)strcspn(name, "}") : 0;
    const bool is_pcre2s_own = length == 3 && (*name | 0x20) == 'x';
    if (!has_braces || !pattern_skip(r, "}") || name[length] != '}' || is_pcre2s_own)
        return pattern_refuse(r, start, "");
    const char letter = is_negated ? 'P' : 'p';
    snprintf(set->items, sizeof set->items, "\\%c{sc:%.*s}", letter, length, name);
    if (!pcre2_knows(set->items))
        snprintf(set->items, sizeof set->items, "\\%c{%.*s}", letter, length, name);
    set->is_uncased = (length <= 2 && strchr("NPSZCnpszc", *name)) ||
                      strncmp(name, "Lo}", 3) == 0 || strncmp(name, "Lm}", 3) == 0;
    set->is_uncased &= !is_negated;
    return pcre2_knows(set->items) ? ORTHIC_OK : pattern_refuse(r, start, "");
}

static bool starts_set(const char *at) {
    return *at == '\\' && at[1] && strchr("pPsSdDwWhH", at[1]);
}

static orthic_status read_set(pattern_reader *r, bool in_class, character_set *set) {
    const char *start = r->at, letter = start[1], kind = (char)(letter | 0x20);
    r->at += 2;
    *set = (character_set){.is_uncased = letter == kind && kind != 'w'};
    if (kind == 'p')
        return read_property(r, start, set);
    const char *items = letter == 'D'               ? "\\P{Nd}"
                        : letter == 'd'             ? "\\p{Nd}"
                        : letter == 'S' && in_class ? "\\P{White_Space}"
                        : kind == 's'               ? PATTERN_SPACES
                        : kind == 'h'               ? "0-9a-fA-F"
                        : in_class                  ? PATTERN_WORD_IN_CLASS
                                                    : PATTERN_WORD;
    snprintf(set->items, sizeof set->items, "%s", items);
    set->is_negated = letter != kind && strncmp(items, "\\P", 2) != 0;
    return in_class && set->is_negated ? pattern_refuse(r, start, " in brackets") : ORTHIC_OK;
}

/* A class in brackets. Where case is ignored, Oniguruma adds the other cases of its sets, and
 * PCRE2 only those of its characters. */
typedef struct {
    bool is_negated;
    bool has_letters, has_marks; /* \p{L} and \p{M}, which together lack no other case */
} bracket_class;

static orthic_status read_class_set(pattern_reader *r, bracket_class *c) {
    const char *start = r->at;
    character_set set;
    TRY(read_set(r, true, &set));
    if (*r->at == '-' && r->at[1] != ']') {
        r->at++;
        return pattern_refuse(r, start, "");
    }
    const bool is_letters = strcmp(set.items, "\\p{L}") == 0,
               is_marks = strcmp(set.items, "\\p{M}") == 0;
    c->has_letters |= is_letters, c->has_marks |= is_marks;
    if (r->ignores_case && !set.is_uncased && !is_letters && !is_marks &&
        !(c->is_negated && strchr("DSw", start[1])))
        return pattern_refuse(r, start, " in brackets" PATTERN_FOLDING);
    return pattern_emit(r, set.items);
}

static orthic_status read_class_character(pattern_reader *r, int32_t *code) {
    const char *start = r->at;
    *code = NO_CHARACTER;
    return pattern_skip(r, "[") || pattern_skip(r, "&&") ? pattern_refuse(r, start, " in brackets")
                                                         : read_character(r, code);
}

static orthic_status read_class_range(pattern_reader *r, bool is_negated) {
    const char *start = r->at;
    int32_t low, high;
    TRY(read_class_character(r, &low));
    TRY(emit_character(r, high = low));
    if (*r->at == '-' && r->at[1] != ']' && r->at + 1 < r->end) {
        r->at++;
        TRY(read_class_character(r, &high));
        TRY(pattern_emit(r, "-"));
        TRY(emit_character(r, high));
    }
    return r->ignores_case && !is_negated && folds_to_several(low, high)
               ? pattern_refuse(r, start, PATTERN_FOLDING)
               : ORTHIC_OK;
}

/* After the opening bracket. A closing one that comes first is a member. */
static orthic_status read_class(pattern_reader *r) {
    const char *start = r->at - 1;
    bracket_class c = {.is_negated = pattern_skip(r, "^")};
    TRY(pattern_emit(r, c.is_negated ? "[^" : "["));
    do {
        if (r->at == r->end)
            return FAIL(r->error, ORTHIC_BAD_DATA, "its pattern is wrong: a [ is not closed");
        TRY(starts_set(r->at) ? read_class_set(r, &c) : read_class_range(r, c.is_negated));
    } while (!pattern_skip(r, "]"));
    if (r->ignores_case && (c.has_letters || c.has_marks)) {
        /* A run of letters and marks covers whatever one letter folds to. */
        if (!c.is_negated && c.has_letters && !(c.has_marks && (*r->at == '+' || *r->at == '*')))
            return pattern_refuse(r, start, PATTERN_FOLDING);
        TRY(emit_character(r, 0x345)); /* the one mark that folds to a letter */
    }
    return pattern_emit(r, "]");
}

orthic_status pattern_read_atom(pattern_reader *r, int32_t *literal) {
    const char *start = r->at;
    *literal = NO_CHARACTER;
    if (pattern_skip(r, "["))
        return read_class(r);
    if (starts_set(r->at)) { /* outside of brackets, a set never ignores case */
        character_set set;
        TRY(read_set(r, false, &set));
        const bool is_property = strchr("pPdD", start[1]);
        TRY(pattern_emit(r, r->ignores_case ? "(?-i:" : ""));
        TRY(pattern_emit(r, is_property ? "" : set.is_negated ? "[^" : "["));
        TRY(pattern_emit(r, set.items));
        TRY(pattern_emit(r, is_property ? "" : "]"));
        return pattern_emit(r, r->ignores_case ? ")" : "");
    }
    TRY(read_character(r, literal));
    return r->ignores_case && folds_to_several(*literal, *literal)
               ? pattern_refuse(r, start, PATTERN_FOLDING)
               : emit_character(r, *literal);
}
