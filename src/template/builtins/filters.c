#include "template/builtins/filters.h"

#include "template/builtins/scalar_filters.h"
#include "template/builtins/sequence_filters.h"
#include "template/builtins/tests.h"
#include "template/builtins/tojson.h"
#include "template/operators/sequences.h"

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static const value none = {.kind = VALUE_NONE};

/* jinja2 does not go through a value that is false, so even None gives no items. */
static orthic_status items_if_true(runtime *r, value v, value **items, value *list) {
    return copy_items(r, is_true(v) ? v : (value){.kind = VALUE_UNDEFINED}, items, list);
}

static value take_first(call_arguments *arguments) {
    arguments->count--;
    return *arguments->positional++;
}

static orthic_status take_builtin(runtime *r, call_arguments *arguments, bool is_test,
                                  const builtin **found) {
    const value name = take_first(arguments);
    if (name.kind != VALUE_STRING)
        return WRONG_TYPE(r, is_test ? "the name of a test" : "the name of a filter", name);
    *found = is_test ? test_find(name) : filter_find(name);
    return *found ? ORTHIC_OK
                  : FAULT(r, "there is no %s '%.*s'", is_test ? "test" : "filter", SHOWN(name));
}

static orthic_status map_attribute(runtime *r, const call_arguments *all, value *items,
                                   int64_t count) {
    const value *attribute = NULL, *fallback = &none;
    for (const value *name = all->keywords; name < all->keywords + 2 * all->keyword_count;
         name += 2) {
        if (is_word(*name, "attribute"))
            attribute = name + 1;
        else if (is_word(*name, "default"))
            fallback = name + 1;
        else
            return FAULT(r, "the filter 'map' got the unexpected argument '%.*s'", SHOWN(*name));
    }
    if (!attribute)
        return FAULT(r, "the filter 'map' needs a filter or an attribute");
    for (int64_t i = 0; i < count; i++)
        TRY(follow_attribute(r, items[i], *attribute, *fallback, &items[i]));
    return ORTHIC_OK;
}

static orthic_status map(runtime *r, const invocation *call, value *made) {
    call_arguments rest = *call->all;
    const builtin *filter;
    value *items, list;
    TRY(items_if_true(r, call->self, &items, &list));
    if (rest.count == 0 && is_true(call->self)) {
        TRY(map_attribute(r, &rest, items, list.count));
    } else if (list.count > 0) {
        TRY(take_builtin(r, &rest, false, &filter));
        for (int64_t i = 0; i < list.count; i++)
            TRY(builtin_call(r, filter, "filter", items[i], &rest, &items[i]));
    }
    return generator_over(r, list, made);
}

static orthic_status choose(runtime *r, const invocation *call, value *made) {
    call_arguments rest = *call->all;
    const builtin *test = NULL;
    value *items, list, attribute = none, verdict;
    int64_t kept = 0;
    TRY(items_if_true(r, call->self, &items, &list));
    if (call->called->variant & BY_ATTRIBUTE && is_true(call->self)) {
        if (rest.count == 0)
            return FAULT(r, "the filter '%s' needs an attribute", call->called->name);
        attribute = take_first(&rest);
    }
    if (rest.count > 0 && list.count > 0)
        TRY(take_builtin(r, &rest, true, &test));
    for (int64_t i = 0; i < list.count; i++) {
        TRY(follow_attribute(r, items[i], attribute, none, &verdict));
        if (test)
            TRY(builtin_call(r, test, "test", verdict, &rest, &verdict));
        if (is_true(verdict) != (call->called->variant & REJECTS))
            items[kept++] = items[i];
    }
    return generator_over(r, list_value(items, kept), made);
}

static const builtin other_filters[] = {
    {"tojson", filter_tojson, 0, 0, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"map", map, 0, VARIADIC},
    {"select", choose, 0, VARIADIC},
    {"reject", choose, REJECTS, VARIADIC},
    {"selectattr", choose, BY_ATTRIBUTE, VARIADIC},
    {"rejectattr", choose, BY_ATTRIBUTE | REJECTS, VARIADIC},
    {0},
};

static const builtin lacking_filters[] = {
    {"attr"},     {"batch"},     {"center"}, {"filesizeformat"}, {"forceescape"}, {"format"},
    {"groupby"},  {"pprint"},    {"random"}, {"round"},          {"slice"},       {"striptags"},
    {"truncate"}, {"urlencode"}, {"urlize"}, {"wordcount"},      {"wordwrap"},    {"xmlattr"},
    {0}};

const builtin *filter_find(value name) {
    const builtin *const tables[] = {scalar_filters, sequence_filters, other_filters,
                                     lacking_filters};
    const builtin *found = NULL;
    for (int i = 0; i < COUNT_OF(tables) && !found; i++)
        found = builtin_find(tables[i], name);
    return found;
}
