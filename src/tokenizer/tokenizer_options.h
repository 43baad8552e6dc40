/* What transformers 5 makes of a tokenizer.json, given the files beside it. */
#pragma once

#include "tokenizer/tokenizer_classes.h"
#include "tokenizer/tokenizer_json.h"

/* Start from {0}. A file that is absent is an empty object. */
typedef struct {
    json_t *tokenizer;
    json_t *options;        /* tokenizer_config.json */
    json_t *special_tokens; /* special_tokens_map.json; read only without added_tokens_decoder */
    json_t *added_tokens;   /* added_tokens.json; likewise */
    bool is_converted;      /* `tokenizer` was made from vocab.json and merges.txt */
    bool has_byte_level;    /* its text has "ByteLevel" anywhere, which is transformers' test */
    /* Results. */
    json_t *named;    /* from a key, such as eos_token, to its token */
    size_t own_added; /* so many of the added tokens, the first ones, were in `tokenizer` before */
    bool is_changed;
    /* The file's steps are not those of its class. For GPT-2's class we keep the file's, as
     * transformers 4 does: models were trained with those. Other classes replace them. */
    bool differs_from_class;
} tokenizer_documents;

void tokenizer_documents_free(tokenizer_documents *documents);

/* Changes `tokenizer` so that it alone gives transformers' ids, and gathers the names of the
 * special tokens in `options`. Applying the same files to the result changes nothing more. */
orthic_status tokenizer_options_apply(tokenizer_documents *documents, orthic_error *error);
