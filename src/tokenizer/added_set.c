#include "tokenizer/added_set.h"

#include <stdlib.h>
#include <string.h>

#include "tokenizer/bpe/model.h"
#include "tokenizer/characters.h"
#include "tokenizer/tokenizer_json.h"

static orthic_status read_token(const json_t *json, added_token *token, orthic_error *error) {
    const json_t *text = json_object_get(json, "content"), *id = json_object_get(json, "id");
    if (json_string_length(text) == 0 || !json_is_integer(id) ||
        (uint64_t)json_integer_value(id) > MAX_TOKEN_ID)
        return FAIL(error, ORTHIC_BAD_DATA, "the added token %s needs a content and an id",
                    json_describe(json).text);
    *token = (added_token){.text = json_string_value(text),
                           .id = (int32_t)json_integer_value(id),
                           .is_special = json_is_true(json_object_get(json, "special")),
                           .is_late = json_is_true(json_object_get(json, "normalized")),
                           .strips_left = json_is_true(json_object_get(json, "lstrip")),
                           .strips_right = json_is_true(json_object_get(json, "rstrip")),
                           .is_single_word = json_is_true(json_object_get(json, "single_word"))};
    return ORTHIC_OK;
}

/* Appends the token's bytes, and then those that are sought. */
static orthic_status spell_token(added_token *token, const text_normalizer *normalizer,
                                 step_memory *memory, byte_buffer *bytes, orthic_error *error) {
    const int64_t start = bytes->count;
    TRY(tokenizer_json_unescape(token->text, bytes, error));
    token->length = bytes->count - start;
    TRY(buffer_reserve(bytes, token->length, error)); /* so that it may append its own bytes */
    text_part sought = {.text = bytes->data + start, .count = token->length};
    if (token->is_late)
        TRY(normalizer_apply(normalizer, memory, &sought, error));
    if ((token->sought_length = sought.count) == 0)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "its normalizer leaves nothing of the added token '%.100s'", token->text);
    return buffer_append(bytes, sought.text, sought.count, error);
}

static int by_id(const void *a, const void *b) {
    return ((const added_token *)a)->id - ((const added_token *)b)->id;
}

static int by_bytes(const void *a, const void *b) {
    const added_entry *first = a, *second = b;
    const int order =
        memcmp(first->bytes, second->bytes, (size_t)min_i64(first->length, second->length));
    return order ? order : (first->length > second->length) - (first->length < second->length);
}

static orthic_status make_index(const added_set *self, bool is_late, bool as_written,
                                added_index *index, orthic_error *error) {
    if (!(index->entries = calloc((size_t)self->count + 1, sizeof *index->entries)))
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the added tokens");
    for (const added_token *token = self->tokens; token < self->tokens + self->count; token++) {
        const added_entry entry = {.bytes = as_written ? token->bytes : token->sought,
                                   .length = as_written ? token->length : token->sought_length,
                                   .token = token};
        if (token->is_late != is_late)
            continue;
        index->entries[index->count++] = entry;
        index->starts[(unsigned char)*entry.bytes] = true;
    }
    qsort(index->entries, (size_t)index->count, sizeof *index->entries, by_bytes);
    for (const added_entry *e = index->entries + 1; e < index->entries + index->count; e++)
        if (by_bytes(e - 1, e) == 0 && strcmp(e[-1].token->text, e->token->text) != 0)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "its normalizer makes the added tokens '%.100s' and '%.100s' the same",
                        e[-1].token->text, e->token->text);
    return ORTHIC_OK;
}

orthic_status added_set_read(const json_t *list, size_t own, const text_normalizer *normalizer,
                             added_set *made, orthic_error *error) {
    *made = (added_set){.tokens = calloc(json_array_size(list) + 1, sizeof *made->tokens)};
    if (!made->tokens)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the added tokens");
    step_memory memory = {0};
    orthic_status status = ORTHIC_OK;
    for (size_t i = 0; status == ORTHIC_OK && i < json_array_size(list); i++) {
        added_token *token = &made->tokens[made->count++];
        if ((status = read_token(json_array_get(list, i), token, error)) == ORTHIC_OK)
            status = spell_token(token, normalizer, &memory, &made->bytes, error);
        token->is_own = i < own, made->strips |= token->strips_left || token->strips_right;
    }
    step_memory_free(&memory);
    TRY(status);
    const char *at = made->bytes.data;
    for (added_token *token = made->tokens; token < made->tokens + made->count; token++) {
        token->bytes = at, token->sought = at + token->length;
        at = token->sought + token->sought_length;
    }
    qsort(made->tokens, (size_t)made->count, sizeof *made->tokens, by_id);
    TRY(make_index(made, false, true, &made->early, error));
    TRY(make_index(made, true, true, &made->late_as_written, error));
    return make_index(made, true, false, &made->late, error);
}

void added_set_free(added_set *self) {
    free(self->tokens);
    free(self->bytes.data);
    free(self->early.entries);
    free(self->late.entries);
    free(self->late_as_written.entries);
}

const added_token *added_by_id(const added_set *self, int32_t id) {
    return self->count > 0 && id >= 0 ? bsearch(&(added_token){.id = id}, self->tokens,
                                                (size_t)self->count, sizeof *self->tokens, by_id)
                                      : NULL;
}

const added_token *added_by_text(const added_set *self, const char *text) {
    for (int64_t i = 0; i < self->count; i++)
        if (strcmp(self->tokens[i].text, text) == 0)
            return &self->tokens[i];
    return NULL;
}

/* The first of entries [low, high), which agree before byte `at`, where that is at least `byte`. */
static int64_t first_from(const added_entry *entries, int64_t low, int64_t high, int64_t at,
                          int byte) {
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (entries[middle].length == at || (unsigned char)entries[middle].bytes[at] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const added_token *added_longest(const added_index *index, const char *text, int64_t count) {
    const added_token *found = NULL;
    if (count == 0 || !index->starts[(unsigned char)*text])
        return NULL;
    for (int64_t at = 0, low = 0, high = index->count; at < count && low < high; at++) {
        low = first_from(index->entries, low, high, at, (unsigned char)text[at]);
        high = first_from(index->entries, low, high, at, (unsigned char)text[at] + 1);
        if (low < high && index->entries[low].length == at + 1)
            found = index->entries[low].token;
    }
    return found;
}

/* Unicode's \w: letters, marks, decimal digits, connectors, joiners, and enclosed Latin letters. */
static bool is_of_word(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200c || code == 0x200d ||
           (code >= 0x24b6 && code <= 0x24e9) || (code >= 0x1f130 && code <= 0x1f149) ||
           (code >= 0x1f150 && code <= 0x1f169) || (code >= 0x1f170 && code <= 0x1f189);
}

static bool is_within_word(const added_search *s, int64_t start, int64_t end) {
    return (start > 0 && is_of_word(last_character(s->text, start).code)) ||
           (end < s->count && is_of_word(first_character(s->text + end, s->count - end).code));
}

/* Takes the match [start, own_end), unless the token before has stripped all of it. */
static bool take(added_search *s, const added_token *token, int64_t start) {
    while (token->strips_left && start > s->end &&
           is_white_space(last_character(s->text, start).code))
        start -= last_character(s->text, start).length;
    if (token->strips_left)
        start = max_i64(start, s->end);
    s->space_end = max_i64(s->space_end, s->own_end);
    while (token->strips_right && s->space_end < s->count) {
        const character next = first_character(s->text + s->space_end, s->count - s->space_end);
        if (!is_white_space(next.code))
            break;
        s->space_end += next.length;
    }
    s->start = start, s->end = token->strips_right ? s->space_end : s->own_end;
    return s->start < s->end;
}

/* As in `tokenizers`, matches are the leftmost and longest, even those that are then passed over,
 * and the next may lie in the white space that one has stripped. */
void added_search_next(added_search *s) {
    for (int64_t at = s->own_end; s->index->count > 0 && at < s->count; at++) {
        if (!s->index->starts[(unsigned char)s->text[at]])
            continue;
        const added_token *token = s->token = added_longest(s->index, s->text + at, s->count - at);
        if (!token)
            continue;
        s->own_end = at + token->sought_length;
        if (!(token->is_special && s->skips_special) &&
            !(token->is_single_word && is_within_word(s, at, s->own_end)) && take(s, token, at))
            return;
        at = s->own_end - 1;
    }
    s->token = NULL;
}
