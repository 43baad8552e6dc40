/* From drawn tokens to texts: where an answer stops, and handing answers on in order. */
#pragma once

#include "data/chat/chat_template.h"
#include "generate/decoding.h"
#include "generate/text_codec.h"
#include "orthic/generate.h"

typedef struct {
    decoder model;
    text_codec *codec;
    const token_prompt *prompts;
    /* NULL, or for each prompt NULL or what ends a turn in its chat template. */
    const turn_closing *const *closings;
    int64_t count, streams;
    orthic_sample_options sampling; /* checked, with at least one token */
    bool slides;                    /* as in a decoding_job */
    bool continues;     /* the text follows the prompt's, so it keeps a space at its start */
    int64_t most_bytes; /* 0, or cuts an answer that has more, apart from white space at its ends */
    const orthic_callbacks *callbacks;
    orthic_text_function *on_text; /* NULL unless there is one prompt */
    /* May be NULL. The answer has no `row`. */
    orthic_status (*on_answer)(void *user, orthic_answer answer, orthic_error *error);
    void *text_user, *answer_user;
} answer_job;

orthic_status answers_generate(const answer_job *job, orthic_error *error);

typedef struct {
    const char *start;
    int64_t count;
} text_span;

/* Without the white space at its ends. */
text_span trimmed_text(const char *text, int64_t count);
