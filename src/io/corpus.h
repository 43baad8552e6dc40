/* Text or shards as one stream of tokens, whose end is held out. */
#pragma once

#include "io/data_files.h"
#include "io/shard.h"

enum { BYTE_VOCAB = 256 };

typedef struct {
    token_array array;
    int64_t first; /* its place in the stream */
    const char *path;
} corpus_part;

typedef struct {
    corpus_part *parts;
    int64_t part_count;
    int64_t count, train_count; /* tokens in all, and before the held-out ones */
    bool is_text, has_validation_shards;
    int64_t vocab_size; /* the usual one for such data */
    int64_t files_read, files_skipped;
    uint64_t fingerprint;
    data_files files;
    byte_buffer text;
} corpus;

/* `own_folder` may be NULL. Close the corpus after a failure too; closing {0} is fine. */
orthic_status corpus_open(const char *path, const char *own_folder, bool raw_bytes, corpus *data,
                          orthic_error *error);
void corpus_close(corpus *data);

/* Copies tokens first .. first + count - 1, and refuses any that is not below vocab_size. */
orthic_status corpus_read(const corpus *data, int64_t first, int64_t count, int64_t vocab_size,
                          int32_t *tokens, orthic_error *error);

/* Checks all of a text, and the start of each shard: reading terabytes would delay the run. */
orthic_status corpus_check_vocabulary(const corpus *data, int64_t vocab_size, orthic_error *error);
