/* All prompts of a call, as tokens. */
#pragma once

#include "generate/answers.h"
#include "generate/prompts/prompt_encoder.h"

/* Start from prompt_set_open. */
typedef struct {
    prompt_encoder encoder;
    orthic_generate_options options;
    orthic_sample_options sampling;
    orthic_callbacks callbacks;
    int64_t count, empty_count;
    const added_token *typed;      /* the first special token in a message, or NULL */
    int64_t typed_row;             /* from 1 */
    byte_buffer prompts, closings; /* token_prompt, const turn_closing * */
    byte_buffer tokens;            /* int32_t: those of all prompts in turn */
    /* Each row's expected answer if the encoder needs those, and otherwise the start of its line
     * from row_echo.h. `text_ends` are int64_t. */
    byte_buffer texts, text_ends;
    json_t *occurrences;   /* maps a prompt's checksum to how often it has occurred */
    orthic_error too_long; /* about a row that ended the reading, if one has */
} prompt_set;

/* Reads the caller's options, which may be NULL. Close it after a failure too. */
orthic_status prompt_set_open(orthic_model *model, const orthic_generate_options *options,
                              const orthic_callbacks *callbacks, bool needs_answers,
                              prompt_set *set, orthic_error *error);
void prompt_set_close(prompt_set *set);

typedef struct {
    json_t *value;
    const char *source; /* as in echo_row */
    int64_t source_bytes;
    bool has_structs; /* as in file_piece */
} prompt_row;

/* A bad row is ORTHIC_BAD_DATA; `is_too_long` tells whether its length is the cause. The row may be
 * changed. */
orthic_status prompt_set_add(prompt_set *set, prompt_row row, bool *is_too_long,
                             orthic_error *error);

text_span prompt_set_text(const prompt_set *set, int64_t index);

/* For all of its prompts, once they are added. The caller sets the functions. */
answer_job prompt_set_job(prompt_set *set);

/* Afterwards: of empty prompts, of special tokens in messages, and of `cut` answers. */
void prompt_set_warn(const prompt_set *set, int64_t cut);
