/* A Modelfile, with which Ollama takes a GGUF file. */
#pragma once

#include "data/chat/chat_template.h"

typedef struct {
    const char *gguf_name;
    const text_tokenizer *tokenizer;
    const chat_template *template; /* or NULL, like the next */
    const turn_closing *closing;
    const char *system_prompt; /* for conversations that have none; may be "" */
    const int32_t *stop_ids;
    int64_t stop_count;
} modelfile_request;

/* Appends its text. `has_template` is false if Ollama's templates cannot say what the model's does.
 */
orthic_status modelfile_text(const modelfile_request *request, byte_buffer *text,
                             bool *has_template, orthic_error *error);
