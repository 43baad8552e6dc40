#include "template/syntax/parser.h"

#include <stdio.h>

enum { MOST_NESTING = 64, MOST_HEIGHT = 256 };

const token *take_token(parser *p) {
    const token *taken = p->at;
    p->r->line = taken->line;
    p->at = taken->next;
    return taken;
}

bool take_if(parser *p, const char *word) { return token_is(p->at, word) && take_token(p); }

void describe_unexpected(parser *p, const char *wanted) {
    static const char *const kinds[] = {[TOKEN_END] = "the end",
                                        [TOKEN_DATA] = "text",
                                        [TOKEN_STRING] = "a string",
                                        [TOKEN_NUMBER] = "a number"};
    const token *found = take_token(p);
    if (found->kind == TOKEN_NAME || found->kind == TOKEN_SYMBOL)
        error_set(p->r->error, ORTHIC_BAD_DATA, "expected %s but found '%.*s'", wanted,
                  SHOWN(found->content));
    else
        error_set(p->r->error, ORTHIC_BAD_DATA, "expected %s but found %s", wanted,
                  kinds[found->kind]);
}

orthic_status expect(parser *p, const char *word) {
    char quoted[32];
    if (take_if(p, word))
        return ORTHIC_OK;
    snprintf(quoted, sizeof quoted, "'%s'", word);
    return UNEXPECTED(p, quoted);
}

orthic_status expect_name(parser *p, value *name) {
    if (p->at->kind != TOKEN_NAME)
        return UNEXPECTED(p, "a name");
    *name = take_token(p)->content;
    return ORTHIC_OK;
}

orthic_status nest(parser *p) {
    return ++p->nesting <= MOST_NESTING
               ? ORTHIC_OK
               : FAULT(p->r, "it exceeds the limit of %d levels of brackets and blocks",
                       MOST_NESTING);
}

orthic_status node_create(parser *p, node_kind kind, node **made) {
    TRY(runtime_allocate(p->r, 1, sizeof **made, made));
    **made = (node){.kind = kind, .line = p->r->line};
    return ORTHIC_OK;
}

orthic_status node_constant(parser *p, value constant, node **made) {
    TRY(node_create(p, NODE_CONSTANT, made));
    (*made)->constant = constant;
    return ORTHIC_OK;
}

orthic_status node_add(parser *p, node *parent, node *child) {
    if (child->height >= MOST_HEIGHT)
        return FAULT(p->r, "it exceeds the limit of %d levels of operators", MOST_HEIGHT);
    parent->height = (int)max_i64(parent->height, child->height + 1);
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    parent->child_count++;
    return ORTHIC_OK;
}

orthic_status node_wrap(parser *p, node_kind kind, node **inner) {
    node *child = *inner;
    TRY(node_create(p, kind, inner));
    return node_add(p, *inner, child);
}
