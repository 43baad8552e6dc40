/* Byte-pair encoding of single words. */
#pragma once

#include "tokenizer/bpe/model.h"

/* One thread's memory, for one model. Start from {0}. */
typedef struct {
    struct word_cache *cache;
    byte_buffer work;
} bpe_memory;
void bpe_memory_free(bpe_memory *memory);

/* Appends the word's ids, as int32_t. `ends` may be NULL, or gets where each token ends in the
 * word, as int64_t. */
orthic_status bpe_encode(const bpe_model *model, bpe_memory *memory, const char *word,
                         int64_t count, byte_buffer *ids, byte_buffer *ends, orthic_error *error);

typedef struct {
    int64_t tokens;
    int32_t last_rank; /* of the last merge, or -1 */
    bool lacks_character;
} merge_trace;

/* What the merges alone make of a word. */
orthic_status bpe_trace(const bpe_model *model, bpe_memory *memory, const char *word, int64_t count,
                        merge_trace *trace, orthic_error *error);
