#include "template/render/evaluation.h"

#include "template/builtins/methods.h"
#include "template/operators/access.h"
#include "template/operators/arithmetic.h"
#include "template/operators/comparison.h"
#include "template/operators/sequences.h"
#include "template/render/loop.h"
#include "template/values/dictionary.h"

/* Inlined, their locals would all be in the frame of each level of the recursion. */
#define OWN_FRAME static __attribute__((noinline))

OWN_FRAME orthic_status evaluate_array(renderer *m, const node *n, value *made) {
    value *items;
    TRY(runtime_allocate(m->r, n->child_count, sizeof *items, &items));
    *made = (value){.kind = n->kind == NODE_LIST ? VALUE_LIST : VALUE_TUPLE,
                    .count = n->child_count,
                    .items = items};
    for (const node *child = n->first; child; child = child->next)
        TRY(evaluate_node(m, child, items++));
    return ORTHIC_OK;
}

OWN_FRAME orthic_status evaluate_dict(renderer *m, const node *n, value *made) {
    TRY(dict_create(m->r, n->child_count / 2, made));
    for (const node *child = n->first; child; child = child->next->next) {
        value key, item;
        TRY(evaluate_node(m, child, &key));
        TRY(evaluate_node(m, child->next, &item));
        TRY(dict_set(m->r, made->dict, key, item));
    }
    return ORTHIC_OK;
}

/* An attribute or an item, and the `object` that has it. */
OWN_FRAME orthic_status evaluate_lookup(renderer *m, const node *n, value *object, value *made) {
    value key = n->name;
    TRY(evaluate_scoped(m, n->first, object));
    if (n->kind == NODE_ITEM)
        TRY(evaluate_node(m, n->last, &key));
    m->r->line = n->line;
    if (object->kind == VALUE_LOOP && key.kind == VALUE_STRING)
        return loop_attribute(m, object->loop, key, made);
    return n->kind == NODE_ITEM ? get_item(m->r, *object, key, made)
                                : get_attribute(m->r, *object, key, made);
}

OWN_FRAME orthic_status evaluate_slice(renderer *m, const node *n, value *made) {
    value bounds[3], *bound = bounds;
    TRY(evaluate_node(m, n->first, made));
    for (const node *child = n->first->next; child; child = child->next)
        TRY(evaluate_node(m, child, bound++));
    m->r->line = n->line;
    return value_slice(m->r, *made, bounds, made);
}

/* Adds a dict's members to the keywords, which are on top of the stack. */
OWN_FRAME orthic_status spread(renderer *m, const node *n, call_arguments *all) {
    const int64_t written = all->keyword_count;
    value from, *pair;
    TRY(evaluate_node(m, n->first, &from));
    if (from.kind != VALUE_DICT)
        return WRONG_TYPE(m->r, "**", from);
    for (int64_t i = 0; i < from.dict->count; i++, all->keyword_count++) {
        TRY(stack_take(m, 2, &pair));
        pair[0] = from.dict->keys[i], pair[1] = from.dict->values[i];
        if (pair[0].kind != VALUE_STRING)
            return WRONG_TYPE(m->r, "an argument's name", pair[0]);
        TRY(spend(m->r, 1 + written));
        for (int64_t k = 0; k < written; k++)
            if (same_string(all->keywords[2 * k], pair[0]))
                return FAULT(m->r, "the argument '%.*s' is given twice", SHOWN(pair[0]));
    }
    return ORTHIC_OK;
}

/* Onto the stack. */
static orthic_status evaluate_arguments(renderer *m, const node *call, bool is_for_macro,
                                        call_arguments *all) {
    *all = (call_arguments){.positional = m->stack + m->stack_used,
                            .keywords = m->stack + m->stack_used};
    for (const node *n = call->first->next; n; n = n->next) {
        const bool is_keyword = n->kind == NODE_KEYWORD;
        value *place;
        if (n->kind == NODE_SPREAD) {
            TRY(spread(m, n, all));
            continue;
        }
        TRY(stack_take(m, 1 + is_keyword, &place));
        if (is_keyword)
            *place++ = n->name, all->keyword_count++;
        else
            all->count++, all->keywords++;
        TRY((is_for_macro ? evaluate_scoped : evaluate_node)(m, is_keyword ? n->first : n, place));
    }
    m->r->line = call->line;
    return ORTHIC_OK;
}

static const value *argument_for(const call_arguments *all, int64_t position,
                                 const node *parameter) {
    if (position < all->count)
        return &all->positional[position];
    for (int64_t k = 0; k < all->keyword_count; k++)
        if (same_string(all->keywords[2 * k], parameter->first->name))
            return &all->keywords[2 * k + 1];
    return NULL;
}

/* Defaults come last, since they see the other parameters. */
static orthic_status bind_parameters(renderer *m, const node *macro, const call_arguments *all) {
    const node *first = macro->first->first;
    int64_t position = 0, used = 0;
    TRY(spend(m->r, macro->first->child_count * all->keyword_count));
    for (const node *n = first; n->kind == NODE_PARAMETER; n = n->next) {
        const value *given = argument_for(all, position++, n);
        if (given)
            *slot_at(m, 0, n->first->slot) = *given, used++;
    }
    if (used < all->count + all->keyword_count)
        return FAULT(m->r, "the macro '%.*s' got an argument that it has no parameter for",
                     SHOWN(macro->name));
    position = 0;
    for (const node *n = first; n->kind == NODE_PARAMETER; n = n->next) {
        value fallback;
        if (argument_for(all, position++, n) || n->child_count == 1)
            continue;
        TRY(evaluate_node(m, n->last, &fallback));
        *slot_at(m, 0, n->first->slot) = fallback;
    }
    return ORTHIC_OK;
}

OWN_FRAME orthic_status call_macro(renderer *m, value callee, const call_arguments *all,
                                   value *made) {
    const node *scope = callee.macro->first;
    const int64_t start = m->r->text->count;
    activation *callers = m->active, own = {.outer = callee.outer};
    TRY(stack_take(m, callee.macro->slot_count, &own.slots));
    m->active = &own;
    orthic_status status = enter_scope(m, scope);
    status = status ? status : bind_parameters(m, callee.macro, all);
    status = status ? status : m->execute(m, scope->last);
    m->active = callers;
    return status ? status : take_written(m->r, start, made);
}

OWN_FRAME orthic_status evaluate_call(renderer *m, const node *n, value *made) {
    const bool is_lookup = n->first->kind == NODE_ATTRIBUTE || n->first->kind == NODE_ITEM;
    value callee, object = {0};
    call_arguments all;
    TRY(is_lookup ? evaluate_lookup(m, n->first, &object, &callee)
                  : evaluate_scoped(m, n->first, &callee));
    TRY(evaluate_arguments(m, n, callee.kind == VALUE_MACRO, &all));
    switch (callee.kind) {
    case VALUE_MACRO: return call_macro(m, callee, &all, made);
    case VALUE_FUNCTION:
        return builtin_call(m->r, callee.function, "function", m->variables, &all, made);
    case VALUE_METHOD:
        if (!callee.is_fresh)
            return REFUSE(m->r, "calling the method '%.*s' apart from its object", SHOWN(callee));
        return method_call(m->r, object, callee, &all, made);
    case VALUE_UNDEFINED:
        if (is_lookup && callee.count > 0)
            return FAULT(m->r, "%s has no method '%.*s' that a template may call",
                         type_name(object), SHOWN(callee));
        return WRONG_TYPE(m->r, "a call", callee);
    default: return FAULT(m->r, "%s cannot be called", type_name(callee));
    }
}

OWN_FRAME orthic_status evaluate_filter(renderer *m, const node *n, value *made) {
    const char *role = n->kind == NODE_FILTER ? "filter" : "test";
    call_arguments all;
    TRY(n->kind == NODE_TEST && is_word(n->name, "defined") ? evaluate_scoped(m, n->first, made)
                                                            : evaluate_node(m, n->first, made));
    TRY(evaluate_arguments(m, n, false, &all));
    return n->function ? builtin_call(m->r, n->function, role, *made, &all, made)
                       : FAULT(m->r, "there is no %s '%.*s'", role, SHOWN(n->name));
}

OWN_FRAME orthic_status evaluate_comparison(renderer *m, const node *n, value *made) {
    value left, right;
    bool holds = true;
    TRY(evaluate_node(m, n->first, &left));
    for (const node *operand = n->first->next; operand && holds; operand = operand->next) {
        TRY(evaluate_node(m, operand->first, &right));
        m->r->line = operand->line;
        TRY(compare(m->r, (comparison)operand->variant, left, right, &holds));
        left = right;
    }
    *made = bool_value(holds);
    return ORTHIC_OK;
}

/* These start with their first child. */
OWN_FRAME orthic_status evaluate_operator(renderer *m, const node *n, value *made) {
    value right;
    TRY(evaluate_node(m, n->first, made));
    switch (n->kind) {
    case NODE_SIGN: return apply_sign(m->r, n->variant, *made, made);
    case NODE_NOT: *made = bool_value(!is_true(*made)); return ORTHIC_OK;
    case NODE_AND: return is_true(*made) ? evaluate_node(m, n->last, made) : ORTHIC_OK;
    case NODE_OR: return is_true(*made) ? ORTHIC_OK : evaluate_node(m, n->last, made);
    case NODE_CHOICE:
        if (is_true(*made) || n->child_count == 3)
            return evaluate_node(m, is_true(*made) ? n->first->next : n->last, made);
        *made = (value){.kind = VALUE_UNDEFINED};
        return ORTHIC_OK;
    default:
        TRY(evaluate_node(m, n->last, &right));
        m->r->line = n->line;
        return operate(m->r, (operation)n->variant, *made, right, made);
    }
}

static orthic_status dispatch(renderer *m, const node *n, value *made) {
    const int64_t start = m->r->text->count;
    value object;
    switch (n->kind) {
    case NODE_CONSTANT: *made = n->constant; return ORTHIC_OK;
    case NODE_NAME: *made = *slot_at(m, n->hops, n->slot); return ORTHIC_OK;
    case NODE_LIST:
    case NODE_TUPLE: return evaluate_array(m, n, made);
    case NODE_DICT: return evaluate_dict(m, n, made);
    case NODE_ATTRIBUTE:
    case NODE_ITEM: return evaluate_lookup(m, n, &object, made);
    case NODE_SLICE: return evaluate_slice(m, n, made);
    case NODE_CALL: return evaluate_call(m, n, made);
    case NODE_FILTER:
    case NODE_TEST: return evaluate_filter(m, n, made);
    case NODE_COMPARE: return evaluate_comparison(m, n, made);
    case NODE_CAPTURE: TRY(m->execute(m, n->first)); return take_written(m->r, start, made);
    default: return evaluate_operator(m, n, made);
    }
}

orthic_status evaluate_scoped(renderer *m, const node *n, value *made) {
    const int64_t stack_used = m->stack_used;
    m->r->line = n->line;
    TRY(descend(m->r));
    TRY(dispatch(m, n, made));
    made->is_fresh = false;
    m->r->levels--;
    m->stack_used = stack_used;
    return ORTHIC_OK;
}

orthic_status evaluate_node(renderer *m, const node *n, value *made) {
    TRY(evaluate_scoped(m, n, made));
    return made->is_scoped ? REFUSE(m->r, "this use of %s",
                                    made->kind == VALUE_LOOP ? "'loop'" : "an inner macro")
                           : ORTHIC_OK;
}
