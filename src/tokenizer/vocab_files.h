/* Makes a byte-level tokenizer.json from a vocabulary. Each gives a new reference. */
#pragma once

#include "tokenizer/tokenizer_json.h"

#define VOCAB_FILE "vocab.json"
#define MERGES_FILE "merges.txt"

enum { MAX_TOKENIZER_FILE_BYTES = 256 << 20 };

/* From those two files in a folder, with GPT-2's steps. */
orthic_status vocab_files_read(const char *folder, json_t **tokenizer, orthic_error *error);

/* One whose ids are the bytes themselves. NULL without memory. */
json_t *vocab_of_bytes(void);
