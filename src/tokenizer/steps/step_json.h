/* What the normalizer, the pre-tokenizer and the decoder of a tokenizer.json have in common. */
#pragma once

#include "tokenizer/steps/text_part.h"

typedef orthic_status step_function(const json_t *step, void *user, orthic_error *error);

/* Calls `on_step` for each step but the Sequences, which list theirs under `key`. An unset `json`
 * has none. More than MAX_STEPS are refused. */
orthic_status steps_visit(const json_t *json, const char *key, step_function *on_step, void *user,
                          orthic_error *error);

/* Appends the bytes of a string that the step must have. */
orthic_status step_read_text(const json_t *step, const char *key, byte_buffer *bytes,
                             orthic_error *error);
orthic_status step_read_character(const json_t *step, const char *key, byte_buffer *bytes,
                                  orthic_error *error);

/* Steps that each lengthen a text multiply, so a small file could fill the memory. `growth` starts
 * at 0, and follows the most that the steps so far can add to a text, as a multiple of its length.
 * This step puts `content` in the place of `pattern`, or adds it if that is no literal. */
orthic_status step_check_growth(const text_pattern *pattern, const byte_buffer *content,
                                double *growth, orthic_error *error);

typedef enum { PREPEND_NEVER, PREPEND_FIRST, PREPEND_ALWAYS } prepend_scheme;

/* Of a Metaspace, in its present form or its older one. */
orthic_status step_read_scheme(const json_t *step, prepend_scheme *scheme, orthic_error *error);
