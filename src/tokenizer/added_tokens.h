/* The list `added_tokens` of a tokenizer.json, grown as the package `tokenizers` grows it. */
#pragma once

#include "tokenizer/tokenizer_json.h"

typedef struct {
    const json_t *vocab;
    json_t *list, *by_text; /* both hold the same entries */
    json_int_t next_id;
} added_list;

/* Starts empty, or from the tokenizer's own list, whose ids `tokenizers` does not read but gives
 * anew. Free it after a failure too. */
orthic_status added_list_open(const json_t *tokenizer, bool keeps_own, added_list *added,
                              orthic_error *error);
void added_list_free(added_list *added);

/* A token that is there keeps its id and takes the new flags. Any other gets its id in the
 * vocabulary, or else the next free one. `normalized` counts where the token does not say. */
orthic_status added_list_add(added_list *added, const json_t *token, bool special, bool normalized,
                             orthic_error *error);
