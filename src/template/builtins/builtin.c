#include "template/builtins/builtin.h"

const builtin *builtin_find(const builtin *table, value name) {
    while (table->name && !is_word(name, table->name))
        table++;
    return table->name ? table : NULL;
}

static orthic_status bind(runtime *r, const char *role, invocation *call) {
    const builtin *called = call->called;
    const call_arguments *all = call->all;
    int count = 0;
    while (count < MOST_PARAMETERS && called->parameters[count])
        count++;
    if (all->count > count)
        return FAULT(r, "the %s '%s' got too many arguments", role, called->name);
    for (int i = 0; i < all->count; i++)
        call->given[i] = &all->positional[i];
    for (int64_t k = 0; k < all->keyword_count; k++) {
        const value *name = &all->keywords[2 * k];
        int i = 0;
        while (i < count &&
               (i < all->count || name->count == 0 || !is_word(*name, called->parameters[i])))
            i++;
        if (i == count)
            return FAULT(r, "the %s '%s' got the unexpected argument '%.*s'", role, called->name,
                         SHOWN(*name));
        call->given[i] = name + 1;
    }
    for (int i = 0; i < called->required; i++)
        if (!call->given[i])
            return FAULT(r, "the %s '%s' got too few arguments", role, called->name);
    return ORTHIC_OK;
}

orthic_status builtin_call(runtime *r, const builtin *called, const char *role, value self,
                           const call_arguments *arguments, value *made) {
    invocation call = {.called = called, .self = self, .all = arguments};
    if (!called->run)
        return REFUSE(r, "the %s '%s'", role, called->name);
    if (called->required != VARIADIC)
        TRY(bind(r, role, &call));
    TRY(descend(r));
    TRY(called->run(r, &call, made));
    r->levels--;
    return ORTHIC_OK;
}

orthic_status given_integer(runtime *r, const invocation *call, int parameter, int64_t *integer) {
    const value given = given_or(call, parameter, int_value(*integer));
    if (!is_integer(given))
        return WRONG_TYPE(r, call->called->name, given);
    *integer = given.integer;
    return ORTHIC_OK;
}
