#include "template/render/execution.h"

#include "template/operators/sequences.h"
#include "template/render/evaluation.h"
#include "template/render/loop.h"
#include "template/text/printing.h"

static orthic_status execute(renderer *m, const node *n);

/* The value of a target that has been assigned. */
static orthic_status repack(renderer *m, const node *target, value *made) {
    value *items;
    if (target->kind == NODE_NAME) {
        *made = *slot_at(m, 0, target->slot);
        return ORTHIC_OK;
    }
    TRY(runtime_allocate(m->r, target->child_count, sizeof *items, &items));
    *made = (value){.kind = VALUE_TUPLE, .count = target->child_count, .items = items};
    for (const node *part = target->first; part; part = part->next)
        TRY(repack(m, part, items++));
    return ORTHIC_OK;
}

/* An item that was unpacked for the condition goes on as a tuple, as in jinja2. */
static orthic_status passes(renderer *m, const node *condition, value *item, bool *passed) {
    value verdict;
    TRY(enter_scope(m, condition));
    TRY(assign(m, condition->first->first, *item));
    TRY(evaluate_node(m, condition->last, &verdict));
    *passed = is_true(verdict);
    return repack(m, condition->first->first, item);
}

static orthic_status execute_for(renderer *m, const node *n) {
    const node *body = n->first->next, *condition = body->next;
    loop_state loop = {.condition = condition, .active = m->active, .passes = passes};
    bool exists, has_finished_one = false;
    value item;
    TRY(evaluate_node(m, n->first, &item));
    TRY(value_items(m->r, item, &loop.source));
    if (condition->kind == NODE_SCOPE)
        TRY(runtime_allocate(m->r, loop.source.count, sizeof(value), &loop.passed));
    else
        loop.count = loop.tried = loop.source.count;
    for (loop_flow flow = GOES_ON; flow != BREAKS; loop.index++) {
        TRY(loop_item(m, &loop, loop.index, &exists, &item));
        if (!exists)
            break;
        TRY(enter_scope(m, body));
        TRY(assign(m, body->first->first, item));
        TRY(assign(m, body->first->next->first,
                   (value){.kind = VALUE_LOOP, .is_scoped = true, .loop = &loop}));
        TRY(execute(m, body->last));
        flow = m->flow, m->flow = GOES_ON;
        has_finished_one |= flow == GOES_ON;
    }
    /* In jinja2 a pass that ends in `break` or `continue` does not count against `else`. */
    return has_finished_one ? ORTHIC_OK : execute(m, n->last);
}

static orthic_status execute_if(renderer *m, const node *n) {
    const node *branch = n->first;
    for (value verdict; branch && branch->next; branch = branch->next->next) {
        TRY(evaluate_node(m, branch, &verdict));
        if (is_true(verdict))
            return execute(m, branch->next);
    }
    return branch ? execute(m, branch) : ORTHIC_OK;
}

static orthic_status dispatch(renderer *m, const node *n) {
    value v;
    switch (n->kind) {
    case NODE_OUTPUT:
        TRY(evaluate_node(m, n->first, &v));
        return n->variant && v.kind != VALUE_STRING ? WRONG_TYPE(m->r, "the output of a block", v)
                                                    : write_value(m->r, v);
    case NODE_SCOPE: TRY(enter_scope(m, n)); return execute(m, n->last);
    case NODE_IF: return execute_if(m, n);
    case NODE_FOR: return execute_for(m, n);
    case NODE_SET:
        TRY((n->last->kind == NODE_NAME ? evaluate_scoped : evaluate_node)(m, n->first, &v));
        return assign(m, n->last, v);
    case NODE_MACRO:
        v = (value){.kind = VALUE_MACRO, .is_scoped = !n->variant, .macro = n, .outer = m->active};
        return assign(m, n->last, v);
    case NODE_BREAK: m->flow = BREAKS; return ORTHIC_OK;
    case NODE_CONTINUE: m->flow = CONTINUES; return ORTHIC_OK;
    default:
        for (const node *child = n->first; child && m->flow == GOES_ON; child = child->next)
            TRY(execute(m, child));
        return ORTHIC_OK;
    }
}

static orthic_status execute(renderer *m, const node *n) {
    m->r->line = n->line;
    TRY(descend(m->r));
    TRY(dispatch(m, n));
    m->r->levels--;
    return ORTHIC_OK;
}

orthic_status execute_template(runtime *r, const node *root, int slot_count, value variables) {
    activation outermost = {0};
    renderer m = {.r = r, .variables = variables, .active = &outermost, .execute = execute};
    TRY(runtime_allocate(r, STACK_VALUES, sizeof(value), &m.stack));
    TRY(stack_take(&m, slot_count, &outermost.slots));
    return execute(&m, root);
}
