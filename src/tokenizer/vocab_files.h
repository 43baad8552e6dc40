/* Makes a byte-level tokenizer.json from a vocabulary. Each gives a new reference. */
#pragma once

#include "tokenizer/bpe/learner.h"
#include "tokenizer/tokenizer_json.h"

#define VOCAB_FILE "vocab.json"
#define MERGES_FILE "merges.txt"

enum { MAX_TOKENIZER_FILE_BYTES = 256 << 20 };

/* From those two files in a folder, with GPT-2's steps. */
orthic_status vocab_files_read(const char *folder, json_t **tokenizer, orthic_error *error);

/* One whose ids are the bytes themselves. NULL without memory. */
json_t *vocab_of_bytes(void);

typedef struct {
    const token_pair *merges;
    int64_t merge_count;
    const char *const *specials; /* UTF-8, without control characters */
    int64_t special_count;
} learned_vocabulary;

/* With GPT-2's steps. The ids are the bytes, the merges, and then the special tokens. NULL without
 * memory. */
json_t *vocab_of_merges(const learned_vocabulary *learned);
