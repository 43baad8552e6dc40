#include "tokenizer/pretokenizer.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "files/text.h"
#include "tokenizer/pattern.h"
#include "tokenizer/tokenizer_json.h"

/* GPT-2's, which a ByteLevel step implies. */
#define BYTE_LEVEL_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Turns off two faulty optimizations of PCRE2 10.42 where they matter: its JIT may skip an
 * alternative of an atomic group, and it takes two negated properties for disjoint sets. */
static uint32_t flags_of(const pretokenizer *cutter, const char *translated) {
    if (cutter->follows_release_0_1)
        return PCRE2_UCP;
    const bool is_atomic = strstr(translated, "(?>") || strstr(translated, ")?+") ||
                           strstr(translated, ")*+") || strstr(translated, ")++");
    return PCRE2_UCP | (is_atomic ? PCRE2_NO_START_OPTIMIZE : 0) |
           (strstr(translated, "\\P{") ? PCRE2_NO_AUTO_POSSESS : 0);
}

static orthic_status add_stage(pretokenizer *cutter, const char *pattern, bool is_literal,
                               orthic_error *error) {
    if (cutter->count == MAX_STAGES)
        return FAIL(error, ORTHIC_BAD_DATA, "its pre_tokenizer has over %d steps", MAX_STAGES);
    pcre2_code **stage = &cutter->stages[cutter->count++];
    if (!pattern)
        return ORTHIC_OK;
    byte_buffer given = {0}, own = {0};
    int problem = 0;
    orthic_status status = tokenizer_json_unescape(pattern, &given, error);
    if (status == ORTHIC_OK && !is_literal)
        status = cutter->follows_release_0_1 ? pattern_translate_as_0_1(&given, &own, error)
                                             : pattern_translate(&given, &own, error);
    const byte_buffer *text = is_literal ? &given : &own;
    if (status == ORTHIC_OK)
        *stage =
            pcre2_compile((PCRE2_SPTR)text->data, (PCRE2_SIZE)text->count,
                          PCRE2_UTF | (is_literal ? PCRE2_LITERAL : flags_of(cutter, own.data)),
                          &problem, &(PCRE2_SIZE){0}, NULL);
    free(given.data);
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

/* `invert` swaps the matches and the rest, which changes nothing where both are isolated. */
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

orthic_status pretokenizer_read(const json_t *json, bool follows_release_0_1, pretokenizer *cutter,
                                orthic_error *error) {
    *cutter = (pretokenizer){.follows_release_0_1 = follows_release_0_1};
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

/* A group that repeats thousands of times overflows the compiled matcher's stack; the interpreter
 * uses the heap. */
static int find(const cutting *c, const pcre2_code *pattern, const char *text, int64_t count,
                int64_t from) {
    const uint32_t flags =
        PCRE2_NO_UTF_CHECK | (c->cutter->follows_release_0_1 ? PCRE2_NOTEMPTY : 0);
    const int found = pcre2_match(pattern, (PCRE2_SPTR)text, (PCRE2_SIZE)count, (PCRE2_SIZE)from,
                                  flags, c->memory->match, NULL);
    return found != PCRE2_ERROR_JIT_STACKLIMIT
               ? found
               : pcre2_match(pattern, (PCRE2_SPTR)text, (PCRE2_SIZE)count, (PCRE2_SIZE)from,
                             flags | PCRE2_NO_JIT, c->memory->match, NULL);
}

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
    for (int64_t from = 0; pattern && from < count;) {
        const int found = find(c, pattern, text, count, from);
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
        from = done = end;
        if (start == end) /* an empty match cuts too; the search goes on a character later */
            do
                from++;
            while (from < count && (text[from] & 0xc0) == 0x80);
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
