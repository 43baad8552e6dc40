/* A model's way of writing conversations: its tokenizer and its chat templates. */
#pragma once

#include "data/chat/chat_template.h"

/* Threads may share one, and it must not be moved. */
typedef struct {
    text_tokenizer opened;
    const text_tokenizer *tokenizer; /* that one or the caller's; NULL for bytes */
    int64_t vocab_size;              /* the model's, or 0 for all of the tokenizer */
    const added_token *end_of_text;  /* NULL unless the model has one */
    chat_template plain, tool_use;   /* one that the model lacks is not `parsed` */
    const char *file;                /* of the templates; NULL for the default one */
    bool uses_date;
} chat_format;

/* The time that a run stored, or else the start of today. */
int64_t template_date(int64_t stored_seconds);

/* `files` may be empty, for bytes. If they hold no chat template, they receive the default one.
 * `opened` is NULL, or their tokenizer, which must then outlive the format.
 * `date_seconds` is the time for strftime_now. Close it after a failure too. */
orthic_status chat_format_open(tokenizer_files *files, const text_tokenizer *opened,
                               int64_t vocab_size, int64_t date_seconds, chat_format *made,
                               orthic_error *error);
void chat_format_close(chat_format *self);

/* The template that transformers takes for a conversation with those variables. */
orthic_status chat_format_choose(const chat_format *self, const json_t *variables,
                                 const chat_template **chosen, orthic_error *error);

/* Replaces `ids` by those of a rendering, and refuses one that the model lacks. The template writes
 * any marks, such as the start of text, itself. `ends` is NULL, or as in
 * tokenizer_encode_with_ends. */
orthic_status chat_format_encode(const chat_format *self, tokenizer_memory *memory,
                                 const byte_buffer *text, byte_buffer *ids, byte_buffer *ends,
                                 orthic_error *error);

/* What ends an answer beside the end-of-text token, or NULL. Training puts that token after a turn
 * that only white space would end. */
static inline const turn_closing *chat_format_closing(const chat_format *self,
                                                      const chat_template *template) {
    const turn_closing *closing = &template->closing;
    return self->end_of_text && is_blank(closing->text, closing->length) ? NULL : closing;
}
