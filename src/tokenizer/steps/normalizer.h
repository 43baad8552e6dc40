/* Rewrites text before it is cut: the "normalizer" of a tokenizer.json. */
#pragma once

#include "tokenizer/steps/text_part.h"

typedef enum { NORMALIZE_NFC, NORMALIZE_PREPEND, NORMALIZE_REPLACE } normalizer_kind;

typedef struct {
    normalizer_kind kind;
    text_pattern pattern;
    byte_buffer content;
} normalizer_step;

typedef struct {
    normalizer_step steps[MAX_STEPS];
    int count;
    double growth; /* as in step_check_growth */
} text_normalizer;

/* Free it after a failure too. */
orthic_status normalizer_read(const json_t *json, text_normalizer *made, orthic_error *error);
void normalizer_free(text_normalizer *self);

/* Replaces the part by one that is valid until the next use of `memory`. */
orthic_status normalizer_apply(const text_normalizer *self, step_memory *memory, text_part *part,
                               orthic_error *error);
