/* A chat template, rendered with the variables that transformers passes. */
#pragma once

#include "data/chat/chat.h"
#include "template/template.h"
#include "tokenizer/tokenizer.h"

/* What a template writes after an answer's text, up to the end of the turn. */
typedef struct {
    char text[128];
    int64_t length;
    const added_token *token; /* the special one with which the text ends, or NULL */
} turn_closing;

/* Apart from its token. */
static inline bool closing_has_text(const turn_closing *closing) {
    return closing->length > (closing->token ? closing->token->length : 0);
}

/* Threads may share one. Start from {0}. */
typedef struct {
    jinja_template *parsed;
    json_t *variables;               /* those of every conversation */
    const text_tokenizer *tokenizer; /* NULL for bytes */
    bool mentions_tools;
    /* template_probe finds these. */
    bool takes_parts, needs_parts; /* a content that is a list of parts */
    bool takes_argument_strings;   /* it writes a call's arguments as they are, if they are JSON */
    turn_closing closing;
} chat_template;

/* `date_seconds` is the time for strftime_now. Close it after a failure too. */
orthic_status chat_template_open(const byte_buffer *source, const text_tokenizer *tokenizer,
                                 int64_t date_seconds, chat_template *made, orthic_error *error);
void chat_template_close(chat_template *self);

/* Replaces `text` by the rendering of `messages`, and takes over that reference; NULL counts as a
 * failed allocation. `variables` are a conversation's own. */
orthic_status chat_template_render(const chat_template *self, const json_t *variables,
                                   json_t *messages, bool add_generation_prompt, byte_buffer *text,
                                   orthic_error *error);

/* A content of that text, in the shape that the template needs. It takes over the reference to
 * `text`. NULL without memory. */
json_t *chat_template_content(const chat_template *self, json_t *text);

/* Appends a message of that text, and returns the list. Without memory it releases the list and
 * returns NULL, which it also accepts. */
json_t *chat_template_append(const chat_template *self, json_t *messages, const char *role,
                             const char *text);

/* Gives contents and the arguments of tool calls the shapes that the template can write. */
orthic_status chat_template_fit(const chat_template *self, json_t *messages, orthic_error *error);

/* The first special token in the text, and where it starts; or NULL. */
const added_token *first_special(const chat_template *self, const char *text, int64_t count,
                                 int64_t *start);

/* The first special token in any string or key of the value, or NULL. Such text becomes that token,
 * as in transformers. */
const added_token *typed_special(const chat_template *self, const json_t *value);

/* The start of the warning about one. */
#define TYPED_SPECIAL_WARNING "warning: a message holds the text of a special token"

/* The object of a tool call that has its name and arguments. */
static inline json_t *function_of_call(json_t *call) {
    return json_object_get(call, "function") ? json_object_get(call, "function") : call;
}

static inline int64_t common_prefix(const char *a, int64_t a_count, const char *b,
                                    int64_t b_count) {
    int64_t count = 0;
    while (count < a_count && count < b_count && a[count] == b[count])
        count++;
    return count;
}
