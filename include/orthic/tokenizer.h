/* Orthic's BPE tokenizer, in liborthic-train. base.h has the conventions. */
#ifndef ORTHIC_TOKENIZER_H
#define ORTHIC_TOKENIZER_H

#include "orthic/train.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For one call at a time. orthic_tokenizer_close accepts NULL. */
typedef struct orthic_tokenizer orthic_tokenizer;

/* `path` is a tokenizer.json, or a folder with one or with vocab.json and merges.txt. */
ORTHIC_API orthic_status orthic_tokenizer_open(const char *path, orthic_tokenizer **tokenizer,
                                               orthic_error *error);
ORTHIC_API void orthic_tokenizer_close(orthic_tokenizer *tokenizer);

/* The ids of one document, with any that the tokenizer puts around it. They belong to the
 * tokenizer, and are valid until its next call. */
ORTHIC_API orthic_status orthic_tokenizer_encode(orthic_tokenizer *tokenizer, const char *text,
                                                 size_t bytes, const int32_t **ids, int64_t *count,
                                                 orthic_error *error);

/* What the tokenizer's decoder makes of the ids, and a closing zero; likewise owned. A byte-level
 * tokenizer gives the bytes that they stand for, which need not be UTF-8. */
ORTHIC_API orthic_status orthic_tokenizer_decode(orthic_tokenizer *tokenizer, const int32_t *ids,
                                                 int64_t count, const char **text, size_t *bytes,
                                                 orthic_error *error);

typedef struct {
    size_t struct_size;
    const char *val_data;   /* NULL, or text for validation shards */
    const char *text_field; /* of rows */
    const char *name;       /* the shards are NAME_train_000001.bin and so on */
    int64_t shard_tokens;   /* the most in one shard */
    int32_t threads;        /* as in a context */
    int32_t reserved;       /* ignored: it was padding */
    bool skip_bad_rows;     /* count them in place of refusing the data */
    bool reads_columns;     /* of CSV, even if text_field is "text"; otherwise that is plain text */
} orthic_tokenize_options;

static inline orthic_tokenize_options orthic_tokenize_defaults(void) {
    orthic_tokenize_options options = {sizeof options, NULL, "text", "data", 100000000, 0, 0,
                                       false,          false};
    return options;
}

/* Writes the tokens that training would make of `data` as shards into the folder `out`, with a copy
 * of the tokenizer. After a failure it holds none of them. The last four arguments may be NULL. */
ORTHIC_API orthic_status orthic_tokenize(const orthic_tokenizer *tokenizer, const char *data,
                                         const char *out, const orthic_tokenize_options *options,
                                         const orthic_callbacks *callbacks, int64_t *tokens,
                                         orthic_error *error);

typedef struct {
    size_t struct_size;
    const char *text_field;            /* of rows */
    const char *const *special_tokens; /* in addition to <|endoftext|> */
    int64_t special_token_count;
    int32_t threads;    /* as in a context */
    bool skip_bad_rows; /* these two as in orthic_tokenize_options */
    bool reads_columns;
    int16_t reserved; /* ignored */
} orthic_train_tokenizer_options;

static inline orthic_train_tokenizer_options orthic_train_tokenizer_defaults(void) {
    orthic_train_tokenizer_options options = {sizeof options, "text", NULL, 0, 0, false, false, 0};
    return options;
}

/* Learns a byte-level BPE of `vocab_size` tokens from `data`, and writes its tokenizer.json into
 * the folder `out`. A size that is not possible is refused with the nearest that is. The last three
 * arguments may be NULL. */
ORTHIC_API orthic_status orthic_train_tokenizer(const char *data, int64_t vocab_size,
                                                const char *out,
                                                const orthic_train_tokenizer_options *options,
                                                const orthic_callbacks *callbacks,
                                                orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
