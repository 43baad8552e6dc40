/* jinja2 settles what a name means before it renders. A name that a scope assigns anywhere is that
 * scope's own throughout. It starts as the same name of an outer scope; failing that, as the
 * template's variable, unless its first mention is an assignment outside any `if`. So a scope is
 * walked twice: to declare its names, and then to bind them and to enter the scopes within. */
#include "template/syntax/binding.h"

#include "template/builtins/filters.h"
#include "template/builtins/tests.h"

typedef struct scope {
    runtime *r;
    const struct scope *outer;
    node *owner;
    int level, *slot_count; /* scopes share no slots: a loop's condition runs amid its body */
    const node *macro;      /* the scope of the innermost macro or `generation` block */
} scope;

static orthic_status find_in(const scope *s, value name, const symbol **found) {
    for (*found = s->owner->symbols; *found; *found = (*found)->next) {
        TRY(spend_on_bytes(s->r, name.count == (*found)->name.count ? name.count : 0));
        if (same_string((*found)->name, name))
            break;
    }
    return ORTHIC_OK;
}

static orthic_status find(const scope *s, value name, const symbol **found) {
    for (*found = NULL; s && !*found; s = s->outer)
        TRY(find_in(s, name, found));
    return ORTHIC_OK;
}

static orthic_status add_symbol(scope *s, value name, symbol_start start, const symbol *outer) {
    symbol *added;
    TRY(runtime_allocate(s->r, 1, sizeof *added, &added));
    *added = (symbol){.name = name,
                      .level = s->level,
                      .slot = (*s->slot_count)++,
                      .start = start,
                      .outer = outer,
                      .next = s->owner->symbols};
    s->owner->symbols = added;
    return ORTHIC_OK;
}

static orthic_status declare(scope *s, const node *n, bool is_conditional);

static orthic_status declare_target(scope *s, const node *target, bool is_conditional) {
    const symbol *found;
    if (target->kind == NODE_ATTRIBUTE)
        return declare(s, target->first, is_conditional);
    for (const node *part = target->first; part; part = part->next)
        TRY(declare_target(s, part, is_conditional));
    if (target->kind != NODE_NAME)
        return ORTHIC_OK;
    TRY(find_in(s, target->name, &found));
    if (found)
        return ORTHIC_OK;
    TRY(find(s->outer, target->name, &found));
    return add_symbol(s, target->name,
                      found            ? STARTS_AS_OUTER
                      : is_conditional ? STARTS_AS_VARIABLE
                                       : STARTS_UNDEFINED,
                      found);
}

static orthic_status declare(scope *s, const node *n, bool is_conditional) {
    const symbol *found;
    s->r->line = n->line;
    switch (n->kind) {
    case NODE_SCOPE: return ORTHIC_OK;
    case NODE_NAME:
        TRY(find(s, n->name, &found));
        return found ? ORTHIC_OK : add_symbol(s, n->name, STARTS_AS_VARIABLE, NULL);
    case NODE_SET:
    case NODE_MACRO:
        TRY(declare(s, n->first, is_conditional));
        return declare_target(s, n->last, is_conditional);
    default:
        for (const node *child = n->first; child; child = child->next)
            TRY(declare(s, child, is_conditional || n->kind == NODE_IF));
        return ORTHIC_OK;
    }
}

static bool has_parameter(const node *macro, value name) {
    for (const node *n = macro->first; n->kind == NODE_PARAMETER; n = n->next)
        if (same_string(n->first->name, name))
            return true;
    return false;
}

static orthic_status bind_name(const scope *s, node *n) {
    const symbol *found;
    const bool is_implicit = is_word(n->name, "varargs") || is_word(n->name, "kwargs");
    if (is_word(n->name, "self") ||
        (s->macro &&
         (is_word(n->name, "caller") || (is_implicit && !has_parameter(s->macro, n->name)))))
        return REFUSE(s->r, "the special name '%.*s'", SHOWN(n->name));
    TRY(find(s, n->name, &found));
    if (found)
        n->hops = s->level - found->level, n->slot = found->slot;
    return ORTHIC_OK;
}

static orthic_status bind_scope(scope inner, node *n);

/* An unknown filter or test under a condition of its own scope fails only if it is reached. */
static orthic_status bind(const scope *s, node *n, bool is_conditional) {
    scope inner = *s;
    inner.outer = s;
    s->r->line = n->line;
    if (n->kind == NODE_NAME)
        return bind_name(s, n);
    if (n->kind == NODE_SCOPE) {
        inner.macro = n->variant ? n : s->macro;
        return bind_scope(inner, n);
    }
    if (n->kind == NODE_MACRO) {
        inner.level++, inner.slot_count = &n->slot_count, inner.macro = n->first;
        n->variant = !s->outer;
        TRY(bind_scope(inner, n->first));
        return bind_name(s, n->last);
    }
    if (n->kind == NODE_FILTER || n->kind == NODE_TEST) {
        const node *operand = n->first;
        while (operand->kind == NODE_FILTER)
            operand = operand->first;
        n->function = n->kind == NODE_FILTER ? filter_find(n->name) : test_find(n->name);
        if (!n->function && (!is_conditional || operand->kind == NODE_CAPTURE))
            return FAULT(s->r, "there is no %s '%.*s'", n->kind == NODE_FILTER ? "filter" : "test",
                         SHOWN(n->name));
    }
    for (node *child = n->first; child; child = child->next)
        TRY(bind(s, child, is_conditional || n->kind == NODE_IF || n->kind == NODE_CHOICE));
    return ORTHIC_OK;
}

static orthic_status bind_scope(scope inner, node *n) {
    inner.owner = n;
    for (const node *child = n->first; child->kind == NODE_PARAMETER; child = child->next)
        TRY(declare_target(&inner, child->first, false));
    for (symbol *parameter = n->symbols; parameter; parameter = parameter->next)
        parameter->start = STARTS_UNDEFINED;
    for (const node *child = n->first; child; child = child->next)
        TRY(declare(&inner, child, false));
    for (node *child = n->first; child; child = child->next)
        TRY(bind(&inner, child, false));
    return ORTHIC_OK;
}

orthic_status bind_template(runtime *r, node *root, int *slot_count) {
    return bind_scope((scope){.r = r, .slot_count = slot_count}, root);
}
