/* The forms in which rows hold conversations, known by their columns. */
#pragma once

#include "data/rows/fields.h"

typedef enum {
    FORM_NONE,
    FORM_MESSAGES,
    FORM_SHAREGPT,
    FORM_PROMPT_COMPLETION,
    FORM_ALPACA,
    FORM_NAMED_FIELDS, /* prompt_field and completion_field */
    ROW_FORM_COUNT
} row_form;

/* The columns that hold the conversation: one with all messages, or a prompt's and an answer's. */
typedef struct {
    const char *first, *second;
} form_columns;
form_columns columns_of_form(row_form form);

/* The first form whose columns have values, or else the first whose columns are null. */
row_form form_of_row(const json_t *row);

/* That form if it has a prompt, or else the first form that has one without an answer. */
row_form form_of_prompt(const json_t *row);

/* The start of a message about a row or a table without one. */
#define NO_KNOWN_FORM                                                                        \
    "has neither 'messages', 'conversations', 'prompt' and 'completion', nor 'instruction' " \
    "and 'output'; set --prompt_field and --completion_field"

#define NO_KNOWN_PROMPT                                                                         \
    "has neither 'messages', 'conversations', 'prompt' nor 'instruction'; set --prompt_field, " \
    "or --text_field for text to continue,"

/* Ends the message about a row without the text field. Returns ORTHIC_BAD_DATA. */
orthic_status suggest_conversations(const json_t *row, orthic_error *message);

/* The setting that gives field 0 or 1 of FIELDS_NAMED. */
static inline const char *named_field_key(int index) {
    return index == 0 ? "prompt_field" : "completion_field";
}

/* What is read of a table: the two fields or, if they are "", the columns of all known forms. */
field_list conversation_fields(const char *prompt_field, const char *completion_field);
