/* The added tokens of an open tokenizer, and where they are in a text. */
#pragma once

#include "tokenizer/steps/normalizer.h"

typedef struct {
    const char *text;  /* as tokenizer_json.h escapes it */
    const char *bytes; /* [length] */
    int64_t length;
    const char *sought; /* [sought_length]: `bytes`, normalized if it is late */
    int64_t sought_length;
    int32_t id;
    bool is_special, is_late; /* late ones are sought only between the others, once normalized */
    bool strips_left, strips_right, is_single_word;
    bool is_own; /* tokenizer.json lists it */
} added_token;

typedef struct {
    const char *bytes;
    int64_t length;
    const added_token *token;
} added_entry;

typedef struct {
    added_entry *entries; /* sorted by their bytes */
    int64_t count;
    bool starts[256];
} added_index;

typedef struct {
    added_token *tokens; /* sorted by id */
    int64_t count;
    byte_buffer bytes;
    added_index early, late, late_as_written;
    bool strips; /* some token does */
} added_set;

/* `list` must outlive it, and has `own` tokens of tokenizer.json first. Free it after a failure
 * too. */
orthic_status added_set_read(const json_t *list, size_t own, const text_normalizer *normalizer,
                             added_set *made, orthic_error *error);
void added_set_free(added_set *self);

/* Each may give NULL. `text` is escaped. */
const added_token *added_by_id(const added_set *self, int32_t id);
const added_token *added_by_text(const added_set *self, const char *text);
const added_token *added_longest(const added_index *index, const char *text, int64_t count);

/* Start from one with its first four fields set. */
typedef struct {
    const added_index *index;
    const char *text;
    int64_t count;
    bool skips_special;
    const added_token *token; /* the latest, or NULL at the end */
    int64_t start, end;       /* of what it takes, with the white space that it strips */
    int64_t own_end;          /* without that */
    int64_t space_end;        /* of the latest run of white space that was stripped */
} added_search;

void added_search_next(added_search *s);
