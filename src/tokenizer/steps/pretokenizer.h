/* Cuts text into words: the "pre_tokenizer" of a tokenizer.json, as a series of patterns. */
#pragma once

#include "tokenizer/steps/step_json.h"

typedef enum {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS
} split_behavior;

/* Rewrites each piece that the step before gave, if it has a `space`, and then cuts it. */
typedef struct {
    byte_buffer space; /* what stands for one: in Metaspace, and in ByteLevel if that adds one */
    prepend_scheme scheme;
    bool is_metaspace;
    text_pattern pattern;
    split_behavior behavior;
    bool is_inverted;
} cutting_step;

typedef struct {
    cutting_step steps[MAX_STEPS];
    int count;
    bool is_byte_level, adds_space; /* of a last ByteLevel step */
    bool follows_release_0_1;       /* as in text_pattern */
} pretokenizer;

/* Free it after a failure too. */
orthic_status pretokenizer_read(const json_t *json, bool follows_release_0_1, pretokenizer *cutter,
                                orthic_error *error);
void pretokenizer_free(pretokenizer *cutter);

typedef orthic_status word_function(const text_part *word, void *user, orthic_error *error);

/* Words are not empty. A byte that is not UTF-8 is a word of its own. */
orthic_status pretokenizer_cut(const pretokenizer *cutter, step_memory *memory,
                               const text_part *part, word_function *on_word, void *user,
                               orthic_error *error);
