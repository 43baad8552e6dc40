/* Turns text files into one stream of tokens, on all threads and in bounded memory.
 *
 * A file is a document, and so is each line of JSON. Between two comes the tokenizer's end-of-text
 * token. Without a tokenizer, a blank line comes before a line's document, and files just join. */
#pragma once

#include "data/data_files.h"
#include "data/pieces.h"
#include "data/shard.h"
#include "orthic/train.h"
#include "threads/context.h"

typedef struct {
    text_rules rules;
    orthic_context *context;
    const orthic_callbacks *callbacks; /* for should_stop */
} stream_options;

/* Those of a stream, and of a shard. */
static inline int token_bytes_of(const text_tokenizer *tokenizer) {
    return !tokenizer ? 1 : tokenizer->size <= 1 << 16 ? 2 : 4;
}

typedef struct {
    int64_t files, json_files, documents, bytes;
} stream_counts;

/* Gets the tokens in their order, on the calling thread. */
typedef orthic_status token_sink(token_array tokens, void *user, orthic_error *error);

/* Reads the text files of the list, and adds to `counts`. `path` is where they were found. */
orthic_status token_stream_run(const char *path, const data_files *list,
                               const stream_options *options, token_sink *sink, void *user,
                               stream_counts *counts, orthic_error *error);
