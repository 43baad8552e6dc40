#include "template/syntax/statements.h"

#include "template/syntax/expressions.h"

static orthic_status parse_body(parser *p, node **made);

static orthic_status add_body(parser *p, node *parent) {
    node *body;
    take_if(p, ":");
    TRY(expect(p, "%}"));
    TRY(parse_body(p, &body));
    return node_add(p, parent, body);
}

/* Completes `scope` with a body that no `break` may leave, and takes its closing word. */
static orthic_status add_sealed_body(parser *p, node *scope, const char *closing) {
    const bool may_break = p->may_break;
    p->may_break = false;
    TRY(add_body(p, scope));
    p->may_break = may_break;
    return expect(p, closing);
}

static orthic_status name_node(parser *p, value name, node **made) {
    TRY(node_create(p, NODE_NAME, made));
    (*made)->name = name;
    return ORTHIC_OK;
}

static orthic_status parse_new_name(parser *p, node **made) {
    static const char *const constants[] = {"true", "True", "false", "False", "none", "None", NULL};
    value name;
    TRY(expect_name(p, &name));
    if (is_among(name, constants))
        return FAULT(p->r, "'%.*s' cannot be assigned to", SHOWN(name));
    return is_word(name, "loop") ? REFUSE(p->r, "assigning to 'loop'") : name_node(p, name, made);
}

/* A name, or a tuple of targets. */
static orthic_status parse_target(parser *p, node **made) {
    node *tuple = NULL;
    TRY(nest(p));
    do {
        if (take_if(p, "(")) {
            TRY(parse_target(p, made));
            TRY(expect(p, ")"));
        } else {
            TRY(parse_new_name(p, made));
        }
        if (!tuple && token_is(p->at, ","))
            TRY(node_create(p, NODE_TUPLE, &tuple));
        if (tuple)
            TRY(node_add(p, tuple, *made));
    } while (take_if(p, ",") && !token_is(p->at, ")"));
    p->nesting--;
    *made = tuple ? tuple : *made;
    return ORTHIC_OK;
}

static orthic_status parse_if(parser *p, node **made) {
    TRY(node_create(p, NODE_IF, made));
    do {
        node *condition;
        TRY(parse_tuple(p, false, &condition));
        TRY(node_add(p, *made, condition));
        TRY(add_body(p, *made));
    } while (take_if(p, "elif"));
    if (take_if(p, "else"))
        TRY(add_body(p, *made));
    return expect(p, "endif");
}

/* A scope whose first parameter is the target at `start`. Each scope needs its own nodes. */
static orthic_status open_loop_scope(parser *p, const token *start, node **made) {
    parser again = *p;
    again.at = start;
    TRY(parse_target(&again, made));
    TRY(node_wrap(p, NODE_PARAMETER, made));
    return node_wrap(p, NODE_SCOPE, made);
}

static orthic_status parse_for(parser *p, node **made) {
    const token *target = p->at;
    const bool may_break = p->may_break;
    node *part, *body, *condition, *otherwise;
    TRY(parse_target(p, &part));
    TRY(expect(p, "in"));
    TRY(parse_tuple(p, false, made));
    TRY(node_wrap(p, NODE_FOR, made));
    if (take_if(p, "if")) {
        TRY(open_loop_scope(p, target, &condition));
        TRY(parse_expression(p, &part));
        TRY(node_add(p, condition, part));
    } else {
        TRY(node_create(p, NODE_BODY, &condition));
    }
    if (take_if(p, "recursive"))
        return REFUSE(p->r, "a recursive loop");
    TRY(open_loop_scope(p, target, &body));
    TRY(name_node(p, text_value("loop"), &part));
    TRY(node_wrap(p, NODE_PARAMETER, &part));
    TRY(node_add(p, body, part));
    p->may_break = true;
    TRY(add_body(p, body));
    p->may_break = may_break;
    TRY(node_create(p, take_if(p, "else") ? NODE_SCOPE : NODE_BODY, &otherwise));
    if (otherwise->kind == NODE_SCOPE)
        TRY(add_body(p, otherwise));
    TRY(node_add(p, *made, body));
    TRY(node_add(p, *made, condition));
    TRY(node_add(p, *made, otherwise));
    return expect(p, "endfor");
}

/* Any filters, and then the block whose output they get. */
static orthic_status parse_capture(parser *p, bool has_filter, const char *closing, node **made) {
    node *capture, *scope;
    TRY(node_create(p, NODE_CAPTURE, &capture));
    for (*made = capture; has_filter; has_filter = take_if(p, "|")) {
        TRY(parse_filter(p, made));
        /* jinja2 would evaluate them in the block's scope. */
        for (const node *argument = (*made)->first->next; argument; argument = argument->next)
            if ((argument->kind == NODE_KEYWORD ? argument->first : argument)->kind !=
                NODE_CONSTANT)
                return REFUSE(p->r, "a block's filter with an argument that is no constant");
    }
    TRY(node_create(p, NODE_SCOPE, &scope));
    TRY(add_sealed_body(p, scope, closing));
    TRY(node_add(p, capture, scope));
    for (node *filter = *made; filter != capture; filter = filter->first)
        filter->height += capture->height;
    return ORTHIC_OK;
}

static orthic_status parse_set(parser *p, node **made) {
    const int line = p->r->line;
    node *target;
    TRY(parse_target(p, &target));
    if (target->kind == NODE_NAME && take_if(p, ".")) {
        TRY(node_wrap(p, NODE_ATTRIBUTE, &target));
        TRY(expect_name(p, &target->name));
    }
    TRY(take_if(p, "=") ? parse_tuple(p, true, made)
                        : parse_capture(p, take_if(p, "|"), "endset", made));
    TRY(node_wrap(p, NODE_SET, made));
    (*made)->line = line;
    return node_add(p, *made, target);
}

static orthic_status add_parameter(parser *p, node *scope) {
    node *parameter, *fallback;
    TRY(parse_new_name(p, &parameter));
    TRY(spend(p->r, scope->child_count));
    for (const node *other = scope->first; other; other = other->next)
        if (same_string(other->first->name, parameter->name))
            return FAULT(p->r, "the parameter '%.*s' comes twice", SHOWN(parameter->name));
    TRY(node_wrap(p, NODE_PARAMETER, &parameter));
    if (take_if(p, "=")) {
        TRY(parse_expression(p, &fallback));
        TRY(node_add(p, parameter, fallback));
    } else if (scope->last && scope->last->child_count == 2) {
        return UNEXPECTED(p, "a default");
    }
    return node_add(p, scope, parameter);
}

static orthic_status parse_macro(parser *p, node **made) {
    node *target;
    TRY(parse_new_name(p, &target));
    TRY(expect(p, "("));
    TRY(node_create(p, NODE_SCOPE, made));
    while (!take_if(p, ")")) {
        if ((*made)->first)
            TRY(expect(p, ","));
        TRY(add_parameter(p, *made));
    }
    TRY(add_sealed_body(p, *made, "endmacro"));
    TRY(node_wrap(p, NODE_MACRO, made));
    (*made)->name = target->name;
    return node_add(p, *made, target);
}

/* Between {% and the last %}. */
static orthic_status parse_statement(parser *p, node **made) {
    static const char *const lacking[] = {"autoescape", "block",   "call",  "extends", "from",
                                          "import",     "include", "print", "with",    NULL};
    value name;
    TRY(expect_name(p, &name));
    if (is_word(name, "if"))
        return parse_if(p, made);
    if (is_word(name, "for"))
        return parse_for(p, made);
    if (is_word(name, "set"))
        return parse_set(p, made);
    if (is_word(name, "macro"))
        return parse_macro(p, made);
    if (is_word(name, "generation")) {
        TRY(node_create(p, NODE_SCOPE, made));
        (*made)->variant = true;
        return add_sealed_body(p, *made, "endgeneration");
    }
    if (is_word(name, "filter")) {
        TRY(parse_capture(p, true, "endfilter", made));
        TRY(node_wrap(p, NODE_OUTPUT, made));
        (*made)->variant = true;
        return ORTHIC_OK;
    }
    if (is_word(name, "break") || is_word(name, "continue"))
        return p->may_break
                   ? node_create(p, is_word(name, "break") ? NODE_BREAK : NODE_CONTINUE, made)
                   : REFUSE(p->r, "'%.*s' outside a loop's own body", SHOWN(name));
    return is_among(name, lacking) ? REFUSE(p->r, "the statement '%.*s'", SHOWN(name))
                                   : FAULT(p->r, "there is no statement '%.*s'", SHOWN(name));
}

/* Stops at the end, or at the word of a tag that closes a block. */
static orthic_status parse_body(parser *p, node **made) {
    static const char *const closings[] = {"elif",      "else",          "endif",
                                           "endfor",    "endset",        "endmacro",
                                           "endfilter", "endgeneration", NULL};
    TRY(nest(p));
    TRY(node_create(p, NODE_BODY, made));
    while (p->at->kind != TOKEN_END) {
        const token *opening = take_token(p);
        node *statement;
        if (opening->kind == TOKEN_DATA) {
            TRY(node_constant(p, opening->content, &statement));
            TRY(node_wrap(p, NODE_OUTPUT, &statement));
        } else if (token_is(opening, "{{")) {
            TRY(parse_tuple(p, true, &statement));
            TRY(node_wrap(p, NODE_OUTPUT, &statement));
            TRY(expect(p, "}}"));
        } else if (p->at->kind == TOKEN_NAME && is_among(p->at->content, closings)) {
            break;
        } else {
            TRY(parse_statement(p, &statement));
            TRY(expect(p, "%}"));
        }
        TRY(node_add(p, *made, statement));
    }
    p->nesting--;
    return ORTHIC_OK;
}

orthic_status parse_template(parser *p, node **made) {
    TRY(parse_body(p, made));
    return p->at->kind == TOKEN_END ? node_wrap(p, NODE_SCOPE, made) : UNEXPECTED(p, "a statement");
}
