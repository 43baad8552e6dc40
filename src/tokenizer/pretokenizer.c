#include "tokenizer/pretokenizer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "files/text.h"

/* GPT-2's, which a ByteLevel step implies. */
#define BYTE_LEVEL_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Unicode's White_Space. PCRE2's own \s has U+180E too. */
#define SPACES "\\t-\\r\\x{85}\\p{Z}"

/* Patterns are written for Oniguruma. These are the places where PCRE2 would read them otherwise.
 */
static bool differs_in_pcre2(const char *at, bool in_class) {
    if (*at == '\\')
        return !at[1] || (isalnum((unsigned char)at[1]) && !strchr("pPsSdDrnt", at[1])) ||
               (in_class && at[1] == 'S');
    if (in_class)
        return *at == '[' || strncmp(at, "&&", 2) == 0;
    return *at == '^' || *at == '$' || strncmp(at, "{,", 2) == 0 || strncmp(at, "(?m", 3) == 0 ||
           ((isdigit((unsigned char)*at) || *at == ',') && strncmp(at + 1, "}+", 2) == 0);
}

static orthic_status translate(const char *pattern, byte_buffer *out, orthic_error *error) {
    bool in_class = false;
    TRY(buffer_reserve(out, 0, error));
    for (const char *at = pattern; *at; at += 1 + (*at == '\\')) {
        if (differs_in_pcre2(at, in_class))
            return FAIL(error, ORTHIC_BAD_DATA, "its pattern has '%.3s', which is not supported",
                        at);
        const char *other = strncmp(at, "\\S", 2) == 0   ? "[^" SPACES "]"
                            : strncmp(at, "\\s", 2) != 0 ? NULL
                            : in_class                   ? SPACES
                                                         : "[" SPACES "]";
        TRY(buffer_append(out, other ? other : at,
                          other ? (int64_t)strlen(other) : 1 + (*at == '\\'), error));
        in_class = *at == '[' || (in_class && *at != ']');
    }
    return ORTHIC_OK;
}

static orthic_status add_stage(pretokenizer *cutter, const char *pattern, bool is_literal,
                               orthic_error *error) {
    if (cutter->count == MAX_STAGES)
        return FAIL(error, ORTHIC_BAD_DATA, "its pre_tokenizer has over %d steps", MAX_STAGES);
    pcre2_code **stage = &cutter->stages[cutter->count++];
    if (!pattern)
        return ORTHIC_OK;
    byte_buffer own = {0};
    int problem = 0;
    const orthic_status status = is_literal ? ORTHIC_OK : translate(pattern, &own, error);
    if (status == ORTHIC_OK)
        *stage = pcre2_compile((PCRE2_SPTR)(is_literal ? pattern : own.data), PCRE2_ZERO_TERMINATED,
                               PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP), &problem,
                               &(PCRE2_SIZE){0}, NULL);
    free(own.data);
    TRY(status);
    if (!*stage) {
        PCRE2_UCHAR message[120];
        pcre2_get_error_message(problem, message, sizeof message);
        return FAIL(error, ORTHIC_BAD_DATA, "its pattern '%.200s' is wrong: %s", pattern, message);
    }
    pcre2_jit_compile(*stage, PCRE2_JIT_COMPLETE); /* if that fails, matching is only slower */
    return ORTHIC_OK;
}

static orthic_status read_split(const json_t *step, pretokenizer *cutter, orthic_error *error) {
    const json_t *pattern = json_object_get(step, "pattern"),
                 *behavior = json_object_get(step, "behavior");
    const char *regex = json_string_value(json_object_get(pattern, "Regex")),
               *literal = json_string_value(json_object_get(pattern, "String"));
    if (!regex && !literal)
        return FAIL(error, ORTHIC_BAD_DATA, "its pre_tokenizer has a Split without a pattern");
    if (!json_is_text(behavior, "Isolated"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its pre_tokenizer has a Split with behavior %s; only Isolated is supported",
                    json_describe(behavior).text);
    return add_stage(cutter, regex ? regex : literal, !regex, error);
}

static orthic_status read_step(const json_t *step, pretokenizer *cutter, orthic_error *error) {
    const json_t *type = json_object_get(step, "type"),
                 *steps = json_object_get(step, "pretokenizers");
    if (json_is_text(type, "Sequence")) {
        for (size_t i = 0; i < json_array_size(steps); i++)
            TRY(read_step(json_array_get(steps, i), cutter, error));
        return ORTHIC_OK;
    }
    if (cutter->is_byte_level)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its pre_tokenizer has %s after ByteLevel, which is not supported",
                    json_describe(type).text);
    if (json_is_text(type, "Split"))
        return read_split(step, cutter, error);
    if (json_is_text(type, "Digits"))
        return add_stage(
            cutter, json_is_true(json_object_get(step, "individual_digits")) ? "\\p{N}" : "\\p{N}+",
            false, error);
    if (!json_is_text(type, "ByteLevel"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its pre_tokenizer is %s; only ByteLevel is supported, after any Split and "
                    "Digits",
                    json_describe(type).text);
    cutter->is_byte_level = true;
    cutter->adds_space = json_is_true(json_object_get(step, "add_prefix_space"));
    return add_stage(cutter,
                     json_is_false(json_object_get(step, "use_regex")) ? NULL : BYTE_LEVEL_PATTERN,
                     false, error);
}

orthic_status pretokenizer_read(const json_t *json, pretokenizer *cutter, orthic_error *error) {
    *cutter = (pretokenizer){0};
    TRY(read_step(json, cutter, error));
    return cutter->is_byte_level
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_BAD_DATA,
                      "its pre_tokenizer has no ByteLevel step; only byte-level BPE is supported");
}

void pretokenizer_free(pretokenizer *cutter) {
    for (int i = 0; i < cutter->count; i++)
        pcre2_code_free(cutter->stages[i]);
}

void pretokenizer_memory_free(pretokenizer_memory *memory) {
    pcre2_match_data_free(memory->match);
    free(memory->spaced.data);
}

typedef struct {
    const pretokenizer *cutter;
    pretokenizer_memory *memory;
    word_function *on_word;
    void *user;
    orthic_error *error;
} cutting;

static orthic_status cut(const cutting *c, int stage, const char *text, int64_t count) {
    if (count == 0)
        return ORTHIC_OK;
    if (stage == c->cutter->count)
        return c->on_word(text, count, c->user, c->error);
    if (stage + 1 == c->cutter->count && c->cutter->adds_space && *text != ' ') {
        byte_buffer *spaced = &c->memory->spaced;
        spaced->count = 0;
        TRY(buffer_append(spaced, " ", 1, c->error));
        TRY(buffer_append(spaced, text, count, c->error));
        text = spaced->data, count++;
    }
    const pcre2_code *pattern = c->cutter->stages[stage];
    int64_t done = 0;
    while (pattern && done < count) {
        const int found =
            pcre2_match(pattern, (PCRE2_SPTR)text, (PCRE2_SIZE)count, (PCRE2_SIZE)done,
                        PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, c->memory->match, NULL);
        if (found == PCRE2_ERROR_NOMATCH)
            break;
        if (found < 0)
            return FAIL(c->error, ORTHIC_BAD_DATA,
                        "the tokenizer's pattern gave up at '%.*s' (PCRE2's error %d)",
                        (int)min_i64(20, count - done), text + done, found);
        const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(c->memory->match);
        const int64_t start = (int64_t)ends[0], end = (int64_t)ends[1];
        TRY(cut(c, stage + 1, text + done, start - done));
        TRY(cut(c, stage + 1, text + start, end - start));
        done = end;
    }
    return cut(c, stage + 1, text + done, count - done);
}

orthic_status pretokenizer_cut(const pretokenizer *cutter, pretokenizer_memory *memory,
                               const char *text, int64_t count, word_function *on_word, void *user,
                               orthic_error *error) {
    if (!memory->match && !(memory->match = pcre2_match_data_create(1, NULL)))
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the tokenizer");
    const cutting c = {cutter, memory, on_word, user, error};
    for (int64_t done = 0; done < count;) {
        const int64_t valid = utf8_valid_length(text + done, count - done);
        TRY(valid > 0 ? cut(&c, 0, text + done, valid) : on_word(text + done, 1, user, error));
        done += max_i64(valid, 1);
    }
    return ORTHIC_OK;
}
