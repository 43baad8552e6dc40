/* From text to ids and back, with a tokenizer that is open. */
#include <string.h>

#include "tokenizer/tokenizer.h"

void tokenizer_memory_free(tokenizer_memory *memory) {
    bpe_memory_free(&memory->words);
    pretokenizer_memory_free(&memory->patterns);
}

typedef struct {
    const text_tokenizer *self;
    tokenizer_memory *memory;
    byte_buffer *ids;
} encoding;

static orthic_status encode_word(const char *word, int64_t count, void *user, orthic_error *error) {
    const encoding *e = user;
    return bpe_encode(&e->self->model, &e->memory->words, word, count, e->ids, error);
}

/* The first of tokens [low, high), which agree before byte `at`, where that is at least `byte`. */
static int64_t first_from(const added_token *added, int64_t low, int64_t high, int64_t at,
                          int byte) {
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (added[middle].length == at || (unsigned char)added[middle].bytes[at] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const added_token *longest_added(const text_tokenizer *self, bool is_late, const char *text,
                                        int64_t count) {
    const added_token *found = NULL;
    for (int64_t at = 0, low = 0, high = self->added_count; at < count && low < high; at++) {
        low = first_from(self->added, low, high, at, (unsigned char)text[at]);
        high = first_from(self->added, low, high, at, (unsigned char)text[at] + 1);
        if (low < high && self->added[low].length == at + 1 && self->added[low].is_late == is_late)
            found = &self->added[low];
    }
    return found;
}

/* Rounds 0 and 1 take out the added tokens, and the next cuts what is left into words. */
static orthic_status encode_from(encoding *e, int round, const char *text, int64_t count,
                                 orthic_error *error) {
    if (round == 2)
        return pretokenizer_cut(&e->self->cutter, &e->memory->patterns, text, count, encode_word, e,
                                error);
    int64_t done = 0;
    for (int64_t at = 0; at < count; at++) {
        const added_token *token = e->self->starts_added[round][(unsigned char)text[at]]
                                       ? longest_added(e->self, round, text + at, count - at)
                                       : NULL;
        if (!token)
            continue;
        if (!token->is_special || !e->self->splits_special) {
            TRY(encode_from(e, round + 1, text + done, at - done, error));
            TRY(buffer_append(e->ids, &token->id, sizeof token->id, error));
            done = at + token->length;
        }
        at += token->length - 1;
    }
    return encode_from(e, round + 1, text + done, count - done, error);
}

orthic_status tokenizer_encode(const text_tokenizer *self, tokenizer_memory *memory,
                               const char *text, int64_t count, byte_buffer *ids,
                               orthic_error *error) {
    return encode_from(&(encoding){self, memory, ids}, 0, text, count, error);
}

orthic_status marks_append(const token_marks *marks, byte_buffer *ids, orthic_error *error) {
    return buffer_append(ids, marks->ids, marks->count * (int64_t)sizeof *marks->ids, error);
}

const added_token *tokenizer_special_at(const text_tokenizer *self, const char *text,
                                        int64_t count) {
    const added_token *token = longest_added(self, false, text, count);
    if (!token)
        token = longest_added(self, true, text, count);
    return token && !self->splits_special && (token->is_special || token->id == self->end_of_text)
               ? token
               : NULL;
}

const added_token *tokenizer_added(const text_tokenizer *self, int32_t id) {
    for (int64_t i = 0; i < self->added_count; i++)
        if (self->added[i].id == id)
            return &self->added[i];
    return NULL;
}

int64_t tokenizer_decode(const text_tokenizer *self, int32_t id, char *bytes) {
    if (id >= 0 && id < self->size && self->spellings[id])
        return bpe_unspell(self->spellings[id], bytes);
    const added_token *token = tokenizer_added(self, id);
    if (token && json_object_get(self->model.vocab, token->text) && !strchr(token->text, 1))
        return bpe_unspell(token->text, bytes); /* merges give this id too */
    if (token)
        memcpy(bytes, token->bytes, (size_t)token->length);
    return token ? token->length : 0;
}
