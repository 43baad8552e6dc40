/* Where the assistant's turns lie in a conversation's rendering.
 *
 * Nothing is sought by a message's text, which may occur anywhere or be rewritten. Instead one
 * message is replaced by a mark, and the conversation is rendered again. What follows the mark is
 * the template's own text and the later messages, so it must also be the end of the true rendering,
 * which gives the place. Each turn thus costs a few renderings of the conversation. */
#pragma once

#include "base/number_text.h"
#include "data/chat/chat_template.h"

/* Start from {0}. It serves one conversation after another. */
typedef struct {
    const chat_template *template;
    const chat *conversation;
    byte_buffer text;           /* its rendering */
    byte_buffer trials[2];      /* other renderings */
    short_text mark, call_mark; /* they do not occur in `text` */
    const added_token *typed; /* the first special token in the conversation's own text, or NULL */
} turn_finder;

/* Renders the conversation. */
orthic_status turn_finder_start(turn_finder *finder, const chat_template *template,
                                const chat *conversation, orthic_error *error);
void turn_finder_free(turn_finder *finder);

/* Bytes [start, end) of the text: what follows the generation prompt, through the turn's end. */
typedef struct {
    int64_t start, end;
    const added_token *end_token; /* or NULL */
    bool is_open;                 /* nothing but white space marks its end */
    bool lacks_calls;             /* the template leaves out its tool calls */
} turn_span;

/* For an assistant's message. A turn that is not there, or not with certainty, is
 * ORTHIC_BAD_DATA. */
orthic_status turn_find(turn_finder *finder, size_t index, turn_span *span, orthic_error *error);

/* Whether the template writes the content of that message at all. */
orthic_status turn_is_written(turn_finder *finder, size_t index, bool *is_written,
                              orthic_error *error);
