#include "template/syntax/expressions.h"

#include "template/operators/arithmetic.h"
#include "template/operators/comparison.h"
#include "template/operators/sequences.h"

enum { OR_LEVEL, AND_LEVEL, COMPARE_LEVEL, SUM_LEVEL, JOIN_LEVEL, PRODUCT_LEVEL, POWER_LEVEL };

typedef struct {
    const char *word;
    int level;
    node_kind kind;
    int variant;
} infix;

static const infix infixes[] = {
    {"or", OR_LEVEL, NODE_OR},
    {"and", AND_LEVEL, NODE_AND},
    {"==", COMPARE_LEVEL, NODE_COMPARE, EQUAL},
    {"!=", COMPARE_LEVEL, NODE_COMPARE, UNEQUAL},
    {"<", COMPARE_LEVEL, NODE_COMPARE, LESS},
    {"<=", COMPARE_LEVEL, NODE_COMPARE, AT_MOST},
    {">", COMPARE_LEVEL, NODE_COMPARE, GREATER},
    {">=", COMPARE_LEVEL, NODE_COMPARE, AT_LEAST},
    {"in", COMPARE_LEVEL, NODE_COMPARE, IN},
    {"not", COMPARE_LEVEL, NODE_COMPARE, NOT_IN},
    {"+", SUM_LEVEL, NODE_OPERATION, ADD},
    {"-", SUM_LEVEL, NODE_OPERATION, SUBTRACT},
    {"~", JOIN_LEVEL, NODE_OPERATION, JOIN},
    {"*", PRODUCT_LEVEL, NODE_OPERATION, MULTIPLY},
    {"/", PRODUCT_LEVEL, NODE_OPERATION, DIVIDE},
    {"//", PRODUCT_LEVEL, NODE_OPERATION, FLOOR_DIVIDE},
    {"%", PRODUCT_LEVEL, NODE_OPERATION, MODULO},
    {"**", POWER_LEVEL, NODE_OPERATION, POWER},
};

static orthic_status add_expression(parser *p, node *parent) {
    node *child;
    TRY(parse_expression(p, &child));
    return node_add(p, parent, child);
}

/* Those of a list or a dict, after its opening bracket. */
static orthic_status parse_members(parser *p, node_kind kind, const char *closing, node **made) {
    TRY(node_create(p, kind, made));
    while (!token_is(p->at, closing)) {
        TRY(add_expression(p, *made));
        if (kind == NODE_DICT) {
            TRY(expect(p, ":"));
            TRY(add_expression(p, *made));
        }
        if (!take_if(p, ","))
            break;
    }
    return expect(p, closing);
}

static orthic_status parse_primary(parser *p, node **made) {
    if (take_if(p, "true") || take_if(p, "True"))
        return node_constant(p, bool_value(true), made);
    if (take_if(p, "false") || take_if(p, "False"))
        return node_constant(p, bool_value(false), made);
    if (take_if(p, "none") || take_if(p, "None"))
        return node_constant(p, (value){.kind = VALUE_NONE}, made);
    if (take_if(p, "["))
        return parse_members(p, NODE_LIST, "]", made);
    if (take_if(p, "{"))
        return parse_members(p, NODE_DICT, "}", made);
    if (take_if(p, "(")) {
        TRY(token_is(p->at, ")") ? node_create(p, NODE_TUPLE, made) : parse_tuple(p, true, made));
        return expect(p, ")");
    }
    const token_kind kind = p->at->kind;
    if (kind != TOKEN_NAME && kind != TOKEN_STRING && kind != TOKEN_NUMBER)
        return UNEXPECTED(p, "an expression");
    value content = take_token(p)->content;
    while (kind == TOKEN_STRING && p->at->kind == TOKEN_STRING)
        TRY(concatenate(p->r, content, take_token(p)->content, &content));
    content.spare = NULL; /* no render may write to the tree */
    TRY(node_constant(p, content, made));
    (*made)->kind = kind == TOKEN_NAME ? NODE_NAME : NODE_CONSTANT;
    return ORTHIC_OK;
}

static orthic_status parse_argument(parser *p, const node *call, node **made) {
    value name;
    if (token_is(p->at, "*"))
        return take_token(p), REFUSE(p->r, "* before an argument");
    if (take_if(p, "**")) {
        TRY(parse_expression(p, made));
        return node_wrap(p, NODE_SPREAD, made);
    }
    if (p->at->kind != TOKEN_NAME || !token_is(p->at->next, "="))
        return call->last->kind == NODE_KEYWORD ? UNEXPECTED(p, "a keyword argument")
                                                : parse_expression(p, made);
    TRY(expect_name(p, &name));
    take_token(p);
    TRY(spend(p->r, call->child_count));
    for (const node *other = call->first; other; other = other->next)
        if (other->kind == NODE_KEYWORD && same_string(other->name, name))
            return FAULT(p->r, "the argument '%.*s' is given twice", SHOWN(name));
    TRY(parse_expression(p, made));
    TRY(node_wrap(p, NODE_KEYWORD, made));
    (*made)->name = name;
    return ORTHIC_OK;
}

/* After the opening bracket. */
static orthic_status add_arguments(parser *p, node *call) {
    while (!token_is(p->at, ")") && call->last->kind != NODE_SPREAD) {
        node *argument;
        TRY(parse_argument(p, call, &argument));
        TRY(node_add(p, call, argument));
        if (!take_if(p, ","))
            break;
    }
    return expect(p, ")");
}

static orthic_status parse_subscript(parser *p, node **object) {
    TRY(node_wrap(p, NODE_ITEM, object));
    for (int part = 0; part < 3; part++) {
        node *bound;
        const bool is_present = part == 0 || take_if(p, ":");
        if (part == 1 && !is_present)
            break;
        if (!is_present || token_is(p->at, ":") || (part > 0 && token_is(p->at, "]")))
            TRY(node_constant(p, (value){.kind = VALUE_NONE}, &bound));
        else
            TRY(parse_expression(p, &bound));
        TRY(node_add(p, *object, bound));
        (*object)->kind = part > 0 ? NODE_SLICE : NODE_ITEM;
    }
    return take_if(p, ",") ? REFUSE(p->r, "a tuple as a subscript") : expect(p, "]");
}

static orthic_status parse_postfix(parser *p, node **made) {
    for (node *index;;) {
        if (take_if(p, "[")) {
            TRY(parse_subscript(p, made));
        } else if (take_if(p, "(")) {
            TRY(node_wrap(p, NODE_CALL, made));
            TRY(add_arguments(p, *made));
        } else if (!take_if(p, ".")) {
            return ORTHIC_OK;
        } else if (p->at->content.kind == VALUE_INT) {
            TRY(node_wrap(p, NODE_ITEM, made));
            TRY(node_constant(p, take_token(p)->content, &index));
            TRY(node_add(p, *made, index));
        } else {
            TRY(node_wrap(p, NODE_ATTRIBUTE, made));
            TRY(expect_name(p, &(*made)->name));
        }
    }
}

orthic_status parse_filter(parser *p, node **operand) {
    TRY(node_wrap(p, NODE_FILTER, operand));
    TRY(expect_name(p, &(*operand)->name));
    return take_if(p, "(") ? add_arguments(p, *operand) : ORTHIC_OK;
}

/* A test may have one argument without brackets. */
static bool starts_bare_argument(const token *t) {
    if (t->kind == TOKEN_NAME)
        return !token_is(t, "else") && !token_is(t, "or") && !token_is(t, "and");
    return t->kind == TOKEN_STRING || t->kind == TOKEN_NUMBER || token_is(t, "[") ||
           token_is(t, "{");
}

static orthic_status parse_test(parser *p, node **operand) {
    const bool is_negated = take_if(p, "not");
    node *argument;
    TRY(node_wrap(p, NODE_TEST, operand));
    TRY(expect_name(p, &(*operand)->name));
    if (take_if(p, "(")) {
        TRY(add_arguments(p, *operand));
    } else if (token_is(p->at, "is")) {
        return UNEXPECTED(p, "the end of a test");
    } else if (starts_bare_argument(p->at)) {
        TRY(parse_primary(p, &argument));
        TRY(parse_postfix(p, &argument));
        TRY(node_add(p, *operand, argument));
    }
    return is_negated ? node_wrap(p, NODE_NOT, operand) : ORTHIC_OK;
}

/* A sign binds more tightly than a filter. */
static orthic_status parse_signed(parser *p, node **made) {
    const bool is_minus = token_is(p->at, "-");
    if (take_if(p, "-") || take_if(p, "+")) {
        TRY(nest(p));
        TRY(parse_signed(p, made));
        p->nesting--;
        TRY(node_wrap(p, NODE_SIGN, made));
        (*made)->variant = is_minus;
        return ORTHIC_OK;
    }
    TRY(parse_primary(p, made));
    return parse_postfix(p, made);
}

static orthic_status parse_operand(parser *p, node **made) {
    TRY(parse_signed(p, made));
    while (token_is(p->at, "|") || token_is(p->at, "is"))
        TRY(token_is(take_token(p), "|") ? parse_filter(p, made) : parse_test(p, made));
    return ORTHIC_OK;
}

static const infix *next_infix(const parser *p) {
    for (const infix *i = infixes; i < infixes + COUNT_OF(infixes); i++)
        if (token_is(p->at, i->word))
            return token_is(p->at, "not") && !token_is(p->at->next, "in") ? NULL : i;
    return NULL;
}

/* Takes the operators of `level` and above. */
static orthic_status parse_level(parser *p, int level, node **made) {
    if (level <= COMPARE_LEVEL && take_if(p, "not")) {
        TRY(nest(p));
        TRY(parse_level(p, COMPARE_LEVEL, made));
        p->nesting--;
        TRY(node_wrap(p, NODE_NOT, made));
    } else {
        TRY(parse_operand(p, made));
    }
    bool is_chain = false;
    for (const infix *i; (i = next_infix(p)) && i->level >= level;) {
        node *right;
        if (token_is(take_token(p), "not"))
            take_token(p);
        if (!is_chain || i->kind != NODE_COMPARE)
            TRY(node_wrap(p, i->kind, made));
        TRY(parse_level(p, i->level + 1, &right));
        if ((is_chain = i->kind == NODE_COMPARE))
            TRY(node_wrap(p, NODE_OPERAND, &right));
        (is_chain ? right : *made)->variant = i->variant;
        TRY(node_add(p, *made, right));
    }
    return ORTHIC_OK;
}

orthic_status parse_expression(parser *p, node **made) {
    TRY(nest(p));
    TRY(parse_level(p, OR_LEVEL, made));
    while (take_if(p, "if")) {
        node *chosen = *made;
        TRY(parse_level(p, OR_LEVEL, made));
        TRY(node_wrap(p, NODE_CHOICE, made));
        TRY(node_add(p, *made, chosen));
        if (take_if(p, "else"))
            TRY(add_expression(p, *made));
    }
    p->nesting--;
    return ORTHIC_OK;
}

orthic_status parse_tuple(parser *p, bool takes_if, node **made) {
    TRY(takes_if ? parse_expression(p, made) : parse_level(p, OR_LEVEL, made));
    if (token_is(p->at, ","))
        TRY(node_wrap(p, NODE_TUPLE, made));
    while (take_if(p, ",") && !token_is(p->at, ")") && !token_is(p->at, "}}") &&
           !token_is(p->at, "%}")) {
        node *item;
        TRY(takes_if ? parse_expression(p, &item) : parse_level(p, OR_LEVEL, &item));
        TRY(node_add(p, *made, item));
    }
    return ORTHIC_OK;
}
