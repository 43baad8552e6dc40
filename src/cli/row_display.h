/* Prints a conversation's tokens on standard output. */
#pragma once

#include "data/conversations/conversation_list.h"
#include "tokenizer/tokenizer.h"

#define LOSS_OPENS "\u27e6"
#define LOSS_CLOSES "\u27e7"

/* As text, with those in the loss between the two brackets. Control characters and bytes that are
 * not UTF-8 are escaped. `tokenizer` is NULL for bytes. */
orthic_status row_print_text(conversation row, const text_tokenizer *tokenizer, bool coloured,
                             orthic_error *error);

/* As a line of JSON with transformers' input_ids and labels. */
void row_print_json(conversation row);
