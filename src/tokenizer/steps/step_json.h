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

typedef enum { PREPEND_NEVER, PREPEND_FIRST, PREPEND_ALWAYS } prepend_scheme;

/* Of a Metaspace, in its present form or its older one. */
orthic_status step_read_scheme(const json_t *step, prepend_scheme *scheme, orthic_error *error);
