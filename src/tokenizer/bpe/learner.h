/* Learns the merges of a byte-level BPE. Each joins the pair of adjacent tokens that occurs most
 * often. All merges together take n log n steps for n bytes of distinct words, however long a word
 * is. */
#pragma once

#include "tokenizer/bpe/word_counts.h"

/* Tokens 0 to 255 are the bytes, and merge i makes token 256 + i. */
enum { BYTE_TOKENS = 256 };
typedef struct {
    int32_t left, right;
} token_pair;

typedef struct bpe_learner bpe_learner;

/* For up to `most_merges` merges. It keeps no pointer to the words. Destroy it after a failure too.
 */
orthic_status bpe_learner_create(const word_counts *words, int64_t most_merges, bpe_learner **made,
                                 orthic_error *error);
void bpe_learner_destroy(bpe_learner *learner);

/* Appends the next merge to `merges`, as a token_pair; nothing once each word is a single token. */
orthic_status bpe_learner_next(bpe_learner *learner, byte_buffer *merges, orthic_error *error);
