/* Reading tokens and building nodes, for the parsers of expressions and statements. */
#pragma once

#include "template/syntax/lexer.h"
#include "template/syntax/tree.h"

typedef struct {
    runtime *r;
    const token *at;
    int nesting;
    bool may_break;
} parser;

/* Whether it is that symbol or name. */
static inline bool token_is(const token *t, const char *word) {
    return (t->kind == TOKEN_SYMBOL || t->kind == TOKEN_NAME) && is_word(t->content, word);
}

const token *take_token(parser *p);
bool take_if(parser *p, const char *word);
orthic_status expect(parser *p, const char *word);
orthic_status expect_name(parser *p, value *name);

#define UNEXPECTED(p, wanted) (describe_unexpected(p, wanted), ORTHIC_BAD_DATA)
void describe_unexpected(parser *p, const char *wanted);

/* Before a parser calls itself. It lowers `nesting` again afterwards. */
orthic_status nest(parser *p);

/* On the line of the last token taken. */
orthic_status node_create(parser *p, node_kind kind, node **made);
orthic_status node_constant(parser *p, value constant, node **made);
/* `child` must be complete. */
orthic_status node_add(parser *p, node *parent, node *child);
/* Replaces `inner` by a new node, whose first child it becomes. */
orthic_status node_wrap(parser *p, node_kind kind, node **inner);
