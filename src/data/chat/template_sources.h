/* The text of a model's chat templates, from where transformers looks, or the default one. */
#pragma once

#include "tokenizer/tokenizer.h"

/* Start from {0}. A text that the model lacks has no data. */
typedef struct {
    byte_buffer plain, tool_use; /* transformers calls the first "default" */
    const char *file;            /* that holds them; NULL if the model has none */
} template_sources;

/* Free them after a failure too. */
orthic_status template_sources_read(const tokenizer_files *files, template_sources *sources,
                                    orthic_error *error);
void template_sources_free(template_sources *sources);

/* Appends the template for a model without one. `tokenizer` is NULL for bytes, and `end` is the
 * token that ends an answer, or NULL. */
orthic_status template_write_default(const text_tokenizer *tokenizer, const added_token *end,
                                     byte_buffer *text, orthic_error *error);
