/* From a piece of a file to the tokens of its documents.
 *
 * A document is a text file, or a row's field. Between two comes the tokenizer's end-of-text token.
 * Without a tokenizer, a blank line comes before a row's document, and files just join. */
#pragma once

#include "data/data_files.h"

/* Those of a stream, and of a shard. */
static inline int token_bytes_of(const text_tokenizer *tokenizer) {
    return !tokenizer ? 1 : tokenizer->size <= 1 << 16 ? 2 : 4;
}

typedef struct {
    byte_buffer tokens;
    int64_t leading; /* the tokens of the separator that they start with */
    read_counts counts;
    bool is_not_utf8;
    orthic_error first_bad_row; /* of those that were skipped */
} piece_tokens;

/* Fills `made`; free() its tokens' data, also after a failure. Threads may call it at once, each
 * with its own memory. */
orthic_status documents_encode(const text_rules *rules, tokenizer_memory *memory,
                               const file_piece *piece, piece_tokens *made, orthic_error *error);
