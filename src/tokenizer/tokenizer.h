/* A byte-level BPE tokenizer, with the ids of the package `tokenizers`. */
#pragma once

#include "tokenizer/bpe.h"
#include "tokenizer/pretokenizer.h"
#include "tokenizer/tokenizer_files.h"

enum { MAX_MARKS = 8 };

typedef struct {
    const char *text;  /* as tokenizer_json.h escapes it */
    const char *bytes; /* [length] */
    int64_t length;
    int32_t id;
    bool is_special, is_late; /* late ones are sought only between the others */
    bool is_own;              /* tokenizer.json lists it */
} added_token;

/* The ids that go before or after each document. */
typedef struct {
    int32_t ids[MAX_MARKS];
    int count;
} token_marks;

/* Threads may share one. */
typedef struct {
    json_t *json;
    json_t *named; /* as in tokenizer_documents; may be NULL */
    bpe_model model;
    pretokenizer cutter;
    added_token *added; /* sorted by their text */
    int64_t added_count;
    byte_buffer added_bytes;
    bool differs_from_class;   /* as in tokenizer_documents */
    bool splits_special;       /* the text of a special token is ordinary text */
    bool starts_added[2][256]; /* by is_late, and a first byte */
    token_marks before, after;
    int32_t size;
    int32_t start_of_text, end_of_text; /* each may be NO_TOKEN */
    const char **spellings;             /* [size]; NULL for an added token or an unused id */
    int64_t longest;                    /* the most bytes that a token has */
} text_tokenizer;

/* Close it after a failure too; closing {0} is fine. */
orthic_status tokenizer_open(const tokenizer_files *files, text_tokenizer *made,
                             orthic_error *error);
void tokenizer_close(text_tokenizer *self);

/* Refuses a model that lacks some of its words. Models often lack added tokens, such as padding. */
orthic_status tokenizer_check_fits(const text_tokenizer *self, const tokenizer_files *files,
                                   int64_t vocab_size, orthic_error *error);

/* Refuses a decoder that would give other text than tokenizer_decode does. */
orthic_status tokenizer_check_decoder(const text_tokenizer *self, const tokenizer_files *files,
                                      orthic_error *error);

/* One thread's memory. Start from {0}. */
typedef struct {
    bpe_memory words;
    pretokenizer_memory patterns;
} tokenizer_memory;
void tokenizer_memory_free(tokenizer_memory *memory);

/* Both append ids, as int32_t. The first adds no marks. */
orthic_status tokenizer_encode(const text_tokenizer *self, tokenizer_memory *memory,
                               const char *text, int64_t count, byte_buffer *ids,
                               orthic_error *error);
orthic_status marks_append(const token_marks *marks, byte_buffer *ids, orthic_error *error);

/* Writes up to `longest` bytes, and returns their number: 0 for an id that is not in use. */
int64_t tokenizer_decode(const text_tokenizer *self, int32_t id, char *bytes);

/* The special token with which the text starts, if encoding would give it; or NULL. */
const added_token *tokenizer_special_at(const text_tokenizer *self, const char *text,
                                        int64_t count);

/* NULL unless the id is that of an added token. */
const added_token *tokenizer_added(const text_tokenizer *self, int32_t id);
