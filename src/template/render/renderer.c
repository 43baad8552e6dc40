#include "template/render/renderer.h"

#include "template/builtins/globals.h"
#include "template/operators/sequences.h"
#include "template/values/dictionary.h"

orthic_status stack_take(renderer *m, int64_t count, value **taken) {
    if (count > STACK_VALUES - m->stack_used)
        return FAULT(m->r, "it exceeds the limit of %d live names and arguments", STACK_VALUES);
    *taken = m->stack + m->stack_used;
    m->stack_used += count;
    return ORTHIC_OK;
}

static orthic_status read_variable(renderer *m, value name, value *slot) {
    const value *given;
    const builtin *global;
    TRY(dict_find(m->r, m->variables.dict, name, &given));
    if (given)
        *slot = *given;
    else if ((global = builtin_find(global_functions, name)))
        *slot = (value){.kind = VALUE_FUNCTION, .function = global};
    return ORTHIC_OK;
}

orthic_status enter_scope(renderer *m, const node *scope) {
    for (const symbol *s = scope->symbols; s; s = s->next) {
        value *slot = slot_at(m, 0, s->slot);
        TRY(spend(m->r, 1));
        *slot = s->start == STARTS_AS_OUTER
                    ? *slot_at(m, s->level - s->outer->level, s->outer->slot)
                    : undefined_value(s->name);
        if (s->start == STARTS_AS_VARIABLE)
            TRY(read_variable(m, s->name, slot));
    }
    return ORTHIC_OK;
}

orthic_status assign(renderer *m, const node *target, value v) {
    m->r->line = target->line;
    if (target->kind == NODE_NAME) {
        *slot_at(m, 0, target->slot) = v;
        return ORTHIC_OK;
    }
    if (target->kind == NODE_ATTRIBUTE) {
        const value holder = *slot_at(m, target->first->hops, target->first->slot);
        if (holder.kind != VALUE_NAMESPACE)
            return FAULT(m->r, "'%.*s' is no namespace, so its attributes cannot be set",
                         SHOWN(target->first->name));
        return namespace_set(m->r, holder, target->name, v);
    }
    TRY(descend(m->r));
    TRY(value_items(m->r, v, &v));
    if (v.count != target->child_count)
        return FAULT(m->r, "%lld values cannot be unpacked into %d names", (long long)v.count,
                     target->child_count);
    int64_t i = 0;
    for (const node *part = target->first; part; part = part->next)
        TRY(assign(m, part, item_at(v, i++)));
    m->r->levels--;
    return spend(m->r, i);
}
