/* Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks. */
#pragma once

#include "template/values/value.h"

typedef enum {
    TOKEN_END,
    TOKEN_DATA,
    TOKEN_NAME,
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_SYMBOL, /* an operator, a bracket, or one of {{ }} {% %} */
} token_kind;

typedef struct token {
    token_kind kind;
    int line;
    value content;
    struct token *next; /* the end is followed by itself */
} token;

/* The tokens do not point into `source`. */
orthic_status tokenize(runtime *r, const char *source, int64_t count, const token **first);
