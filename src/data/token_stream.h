/* Turns files into one stream of tokens, on all threads and in bounded memory.
 *
 * Between two documents comes the tokenizer's end-of-text token. Without a tokenizer, a blank line
 * comes before a row's document, and files just join. */
#pragma once

#include "data/piece_stream.h"
#include "data/shard.h"

/* The size of one token, in a stream and in a shard. */
static inline int token_bytes_of(const text_tokenizer *tokenizer) {
    return !tokenizer ? 1 : tokenizer->size <= 1 << 16 ? 2 : 4;
}

/* Gets the tokens in their order, on the calling thread. */
typedef orthic_status token_sink(token_array tokens, void *user, orthic_error *error);

/* Reads the files that have that use, and notes in the list what they held. */
orthic_status token_stream_run(data_files *list, file_use use, const stream_options *options,
                               token_sink *sink, void *user, orthic_error *error);
