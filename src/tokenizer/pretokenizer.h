/* Cuts text into words: the "pre_tokenizer" of a tokenizer.json, as a series of patterns. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "files/document.h"

enum { MAX_STAGES = 8 };

/* Each stage cuts the pieces of the one before at both ends of its matches. */
typedef struct {
    pcre2_code *stages[MAX_STAGES]; /* the last is the byte-level one, and may be NULL */
    int count;
    bool is_byte_level, adds_space;
    bool follows_release_0_1; /* PCRE2 reads the patterns its own way, and none matches empty */
} pretokenizer;

/* Free it after a failure too. */
orthic_status pretokenizer_read(const json_t *json, bool follows_release_0_1, pretokenizer *cutter,
                                orthic_error *error);
void pretokenizer_free(pretokenizer *cutter);

/* One thread's memory. Start from {0}. */
typedef struct {
    pcre2_match_data *match;
    byte_buffer spaced;
} pretokenizer_memory;
void pretokenizer_memory_free(pretokenizer_memory *memory);

typedef orthic_status word_function(const char *word, int64_t count, void *user,
                                    orthic_error *error);

/* Words are not empty. A byte that is not UTF-8 is a word of its own. */
orthic_status pretokenizer_cut(const pretokenizer *cutter, pretokenizer_memory *memory,
                               const char *text, int64_t count, word_function *on_word, void *user,
                               orthic_error *error);
