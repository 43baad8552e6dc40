/* A BPE tokenizer, with the ids of the package `tokenizers`. */
#pragma once

#include "tokenizer/added_set.h"
#include "tokenizer/bpe/merging.h"
#include "tokenizer/steps/decoder.h"
#include "tokenizer/steps/pretokenizer.h"
#include "tokenizer/tokenizer_files.h"

enum { MAX_MARKS = 8 };

/* The ids that go before or after each document. */
typedef struct {
    int32_t ids[MAX_MARKS];
    int count;
} token_marks;

/* Threads may share one. */
typedef struct {
    json_t *json;
    json_t *named; /* as in tokenizer_documents; may be NULL */
    added_set added;
    text_normalizer normalizer;
    pretokenizer cutter;
    bpe_model model;
    token_decoder decoder;
    orthic_error decoder_problem; /* without a message if the decoder is supported */
    bool differs_from_class;      /* as in tokenizer_documents */
    bool splits_special;          /* the text of a special token is ordinary text */
    token_marks before, after;
    int32_t size;
    int32_t start_of_text, end_of_text; /* each may be NO_TOKEN */
} text_tokenizer;

/* Close it after a failure too; closing {0} is fine. */
orthic_status tokenizer_open(const tokenizer_files *files, text_tokenizer *made,
                             orthic_error *error);
void tokenizer_close(text_tokenizer *self);

/* Refuses a model that lacks some of its words. Models often lack added tokens, such as padding. */
orthic_status tokenizer_check_fits(const text_tokenizer *self, const tokenizer_files *files,
                                   int64_t vocab_size, orthic_error *error);

/* Refuses a decoder that is not supported. Encoding needs none. */
orthic_status tokenizer_check_decoder(const text_tokenizer *self, orthic_error *error);

/* NULL unless the id is that of an added token. */
static inline const added_token *tokenizer_added(const text_tokenizer *self, int32_t id) {
    return added_by_id(&self->added, id);
}

/* As tokenizer_json.h escapes it. NULL for an added token or an unused id. */
const char *tokenizer_spelling(const text_tokenizer *self, int32_t id);

/* One thread's memory, for one tokenizer. Start from {0}. */
typedef struct {
    bpe_memory words;
    step_memory normalizing, cutting, decoding;
    byte_buffer places;
} tokenizer_memory;
void tokenizer_memory_free(tokenizer_memory *memory);

/* These append ids, as int32_t. None adds the ids of `before` and `after`; marks_append does. */
orthic_status tokenizer_encode(const text_tokenizer *self, tokenizer_memory *memory,
                               const char *text, int64_t count, byte_buffer *ids,
                               orthic_error *error);
/* For a later piece of a text, which gets no prefix from Prepend or Metaspace. */
orthic_status tokenizer_encode_rest(const text_tokenizer *self, tokenizer_memory *memory,
                                    const char *text, int64_t count, byte_buffer *ids,
                                    orthic_error *error);
/* Replaces `ends` by where each token ends in the text, as int64_t in ascending order. A prefix
 * counts as part of the byte after it, and what is dropped or stripped as part of the next token.
 */
orthic_status tokenizer_encode_with_ends(const text_tokenizer *self, tokenizer_memory *memory,
                                         const char *text, int64_t count, byte_buffer *ids,
                                         byte_buffer *ends, orthic_error *error);
orthic_status marks_append(const token_marks *marks, byte_buffer *ids, orthic_error *error);

/* Gives `on_word` the words that encoding would look up. Added tokens are none of them. */
orthic_status tokenizer_cut_words(const text_tokenizer *self, tokenizer_memory *memory,
                                  const char *text, int64_t count, word_function *on_word,
                                  void *user, orthic_error *error);

/* The special token with which the text starts, if encoding would give it; or NULL. */
const added_token *tokenizer_special_at(const text_tokenizer *self, const char *text,
                                        int64_t count);

/* Appends what a token adds to the text: nothing for an id that is not in use. A byte-level
 * tokenizer gives its bytes, which need not be whole characters, whatever its decoder. */
orthic_status tokenizer_decode(const text_tokenizer *self, tokenizer_memory *memory,
                               decoder_state *state, int32_t id, byte_buffer *text,
                               orthic_error *error);
/* Appends what the last tokens held back. */
orthic_status tokenizer_decode_end(const text_tokenizer *self, tokenizer_memory *memory,
                                   decoder_state *state, byte_buffer *text, orthic_error *error);
