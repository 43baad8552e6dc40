/* Text or shards as one stream of tokens, whose end is held out. */
#pragma once

#include "data/token_stream.h"

enum { BYTE_VOCAB = 256 };

typedef struct {
    token_array array; /* of a shard, without the tokens */
    int64_t first;     /* its place in the stream */
    token_shard shard; /* its path is NULL for text */
} corpus_part;

typedef struct {
    corpus_part *parts;
    int64_t part_count;
    int64_t count, train_count; /* tokens in all, and before the held-out ones */
    bool has_own_held_out; /* a validation split or a second path, in place of the last tenth */
    int64_t vocab_size;    /* the usual one for such data */
    uint64_t fingerprint;
    data_files files, val_files;              /* of each path */
    byte_buffer tokens[READ_AS_HELD_OUT + 1]; /* of text, by its use */
    byte_buffer shard_ends; /* int32_t: the end-of-text tokens of the training shards' tokenizers */
} corpus;

typedef struct {
    const char *path, *val_path; /* without the first, all is held out; one may be NULL */
    const char *own_folder;      /* may be NULL */
    stream_options stream;       /* without a tokenizer */
    /* If it is empty, it receives the tokenizer that lies beside the shards. Otherwise the two must
     * be the same. */
    tokenizer_files *tokenizer;
    int64_t vocab_size; /* of the model that has this tokenizer already, or 0 */
} corpus_request;

/* False for a list that is not in use. */
static inline bool is_text(const data_files *list) { return list->path && !list->has_shards; }

/* Close the corpus after a failure too; closing {0} is fine. */
orthic_status corpus_open(const corpus_request *request, corpus *data, orthic_error *error);
/* Synthetic tokens with a pattern to learn: `count` of them, capped at some millions, but at least
 * `least`. */
orthic_status corpus_generate(int64_t count, int64_t least, int64_t vocab_size, corpus *data,
                              orthic_error *error);
void corpus_close(corpus *data);

/* Copies tokens first .. first + count - 1, and refuses any that is not below vocab_size. */
orthic_status corpus_read(const corpus *data, int64_t first, int64_t count, int64_t vocab_size,
                          int32_t *tokens, orthic_error *error);

/* Checks all of a text, and the start of each shard: reading terabytes would delay the run. */
orthic_status corpus_check_vocabulary(const corpus *data, int64_t vocab_size, orthic_error *error);

static inline int64_t corpus_heap_bytes(const corpus *data) {
    return data->tokens[READ_FOR_TRAINING].count + data->tokens[READ_AS_HELD_OUT].count;
}
