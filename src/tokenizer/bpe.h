/* Byte-pair encoding of single words: the "model" of a tokenizer.json. */
#pragma once

#include "files/document.h"

enum { NO_TOKEN = -1, MAX_TOKEN_ID = (1 << 24) - 1 };

typedef struct {
    uint64_t pair; /* 0 in a free slot */
    int32_t rank, result;
} merge_rule;

typedef struct {
    json_t *vocab;         /* borrowed: from spellings to ids */
    int32_t of_byte[256];  /* or NO_TOKEN: then the byte is dropped, or becomes `unknown` */
    int32_t unknown, size; /* the largest id and 1 */
    bool fuses_unknown, tries_whole_words;
    merge_rule *rules; /* a hash table */
    uint64_t rule_mask;
} bpe_model;

/* Free it after a failure too. `json` must outlive it. */
orthic_status bpe_read(json_t *json, bpe_model *model, orthic_error *error);
void bpe_free(bpe_model *model);

/* One thread's memory. Start from {0}. */
typedef struct {
    struct known_word *known;
    byte_buffer work;
} bpe_memory;
void bpe_memory_free(bpe_memory *memory);

/* Appends the word's ids, as int32_t. */
orthic_status bpe_encode(const bpe_model *model, bpe_memory *memory, const char *word,
                         int64_t count, byte_buffer *ids, orthic_error *error);

/* A vocabulary spells each byte as a printable character. These return the bytes written: at most
 * twice `count`, and at most the spelling's. The first adds a zero. A spelling with any other
 * character stands for itself. */
int64_t bpe_spell(const char *bytes, int64_t count, char *spelling);
int64_t bpe_unspell(const char *spelling, char *bytes);
