/* From text to ids, with a tokenizer that is open. */
#include <stdlib.h>

#include "tokenizer/characters.h"
#include "tokenizer/tokenizer.h"

void tokenizer_memory_free(tokenizer_memory *memory) {
    bpe_memory_free(&memory->words);
    step_memory_free(&memory->normalizing);
    step_memory_free(&memory->cutting);
    step_memory_free(&memory->decoding);
    free(memory->places.data);
}

typedef struct {
    const text_tokenizer *self;
    tokenizer_memory *memory;
    byte_buffer *ids, *ends;
    word_function *on_word; /* if `ids` is NULL: gets the words, with `user` */
    void *user;
} encoding;

static orthic_status encode_word(const text_part *word, void *user, orthic_error *error) {
    const encoding *e = user;
    const int64_t before = e->ends ? e->ends->count : 0;
    TRY(bpe_encode(&e->self->model, &e->memory->words, word->text, word->count, e->ids, e->ends,
                   error));
    for (int64_t at = before; e->ends && at < e->ends->count; at += sizeof(int64_t)) {
        int64_t *end = (int64_t *)(e->ends->data + at);
        *end = word->ends[*end - 1];
    }
    return ORTHIC_OK;
}

/* Round 0 takes out the early added tokens. Round 1 normalizes what is between them, and takes out
 * the late ones. The next cuts what is left into words. */
static orthic_status encode_from(encoding *e, int round, text_part part, orthic_error *error) {
    const text_tokenizer *self = e->self;
    if (round == 2)
        return pretokenizer_cut(&self->cutter, &e->memory->cutting, &part,
                                e->ids ? encode_word : e->on_word, e->ids ? e : e->user, error);
    if (round == 1)
        TRY(normalizer_apply(&self->normalizer, &e->memory->normalizing, &part, error));
    added_search s = {.index = round == 0 ? &self->added.early : &self->added.late,
                      .text = part.text,
                      .count = part.count,
                      .skips_special = self->splits_special};
    int64_t done = 0;
    for (added_search_next(&s); s.token; added_search_next(&s)) {
        if (done < s.start)
            TRY(encode_from(e, round + 1, part_slice(&part, done, s.start), error));
        if (e->ids)
            TRY(buffer_append(e->ids, &s.token->id, sizeof s.token->id, error));
        if (part.ends)
            TRY(buffer_append(e->ends, &part.ends[s.own_end - 1], sizeof(int64_t), error));
        done = s.end;
    }
    return encode_from(e, round + 1, part_slice(&part, s.end, part.count), error);
}

static text_part whole_text(const char *text, int64_t count) {
    return (text_part){
        .text = text, .count = count, .head = count > 0 ? first_character(text, count).length : 0};
}

orthic_status tokenizer_encode(const text_tokenizer *self, tokenizer_memory *memory,
                               const char *text, int64_t count, byte_buffer *ids,
                               orthic_error *error) {
    return encode_from(&(encoding){.self = self, .memory = memory, .ids = ids}, 0,
                       whole_text(text, count), error);
}

orthic_status tokenizer_encode_rest(const text_tokenizer *self, tokenizer_memory *memory,
                                    const char *text, int64_t count, byte_buffer *ids,
                                    orthic_error *error) {
    return encode_from(&(encoding){.self = self, .memory = memory, .ids = ids}, 0,
                       (text_part){.text = text, .count = count, .is_continued = true}, error);
}

orthic_status tokenizer_encode_with_ends(const text_tokenizer *self, tokenizer_memory *memory,
                                         const char *text, int64_t count, byte_buffer *ids,
                                         byte_buffer *ends, orthic_error *error) {
    TRY(buffer_reserve(&memory->places, size_mul(count, sizeof(int64_t)), error));
    int64_t *places = (int64_t *)memory->places.data;
    for (int64_t i = 0; i < count; i++)
        places[i] = i + 1;
    text_part part = whole_text(text, count);
    part.ends = places, ends->count = 0;
    TRY(encode_from(&(encoding){.self = self, .memory = memory, .ids = ids, .ends = ends}, 0, part,
                    error));
    int64_t *found = (int64_t *)ends->data; /* an unknown token may follow later bytes */
    for (int64_t i = 1; i < ends->count / (int64_t)sizeof *found; i++)
        found[i] = max_i64(found[i], found[i - 1]);
    return ORTHIC_OK;
}

orthic_status tokenizer_cut_words(const text_tokenizer *self, tokenizer_memory *memory,
                                  const char *text, int64_t count, word_function *on_word,
                                  void *user, orthic_error *error) {
    return encode_from(
        &(encoding){.self = self, .memory = memory, .on_word = on_word, .user = user}, 0,
        whole_text(text, count), error);
}

orthic_status marks_append(const token_marks *marks, byte_buffer *ids, orthic_error *error) {
    return buffer_append(ids, marks->ids, marks->count * (int64_t)sizeof *marks->ids, error);
}

const added_token *tokenizer_special_at(const text_tokenizer *self, const char *text,
                                        int64_t count) {
    const added_token *token = added_longest(&self->added.early, text, count);
    if (!token)
        token = added_longest(&self->added.late_as_written, text, count);
    return token && !self->splits_special && (token->is_special || token->id == self->end_of_text)
               ? token
               : NULL;
}
