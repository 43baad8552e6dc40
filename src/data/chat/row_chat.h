/* From a row in any of the forms to its conversation. */
#pragma once

#include "data/chat/chat.h"
#include "data/rows/row_forms.h"

/* The keys that say how rows become conversations. A text that is not set is "". */
typedef struct {
    const char *prompt_field, *completion_field, *system_prompt;
    bool is_required;    /* rows are conversations even if they have the text field too */
    bool is_for_prompts; /* a row needs no answer, and prompt_field no completion_field */
} conversation_rules;

/* Refuses one of the two fields without the other, and a system prompt that is not UTF-8. */
orthic_status conversation_rules_check(const conversation_rules *rules, orthic_error *error);

/* A bad row is ORTHIC_BAD_DATA. The row may be changed. `has_structs` as in file_piece. Free `made`
 * after a failure too. */
orthic_status chat_of_row(json_t *row, bool has_structs, const conversation_rules *rules,
                          chat *made, row_form *form, orthic_error *error);
