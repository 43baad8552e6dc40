#include "template/builtins/tests.h"

#include "template/operators/arithmetic.h"
#include "template/operators/comparison.h"

#define KIND(name) (1 << VALUE_##name)

/* jinja2's Undefined has a length and items, and can be called. */
enum {
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT) |
        KIND(RANGE),
    ITERABLES = SEQUENCES | KIND(KEYS) | KIND(VALUES) | KIND(ITEMS) | KIND(GENERATOR),
    CALLABLES = KIND(UNDEFINED) | KIND(MACRO) | KIND(FUNCTION) | KIND(METHOD),
};

static orthic_status has_kind(runtime *r, const invocation *call, value *made) {
    (void)r;
    *made = bool_value(call->called->variant >> call->self.kind & 1);
    return ORTHIC_OK;
}

static orthic_status is_that_bool(runtime *r, const invocation *call, value *made) {
    (void)r;
    *made =
        bool_value(call->self.kind == VALUE_BOOL && call->self.integer == call->called->variant);
    return ORTHIC_OK;
}

static orthic_status is_escaped(runtime *r, const invocation *call, value *made) {
    (void)r;
    *made = bool_value(call->self.is_markup);
    return ORTHIC_OK;
}

/* Whether equal numbers or strings are one object is up to the Python that runs. */
static orthic_status is_same_object(runtime *r, const invocation *call, value *made) {
    const value a = call->self, b = *call->given[0];
    if (a.kind == b.kind && a.kind != VALUE_NONE && a.kind != VALUE_BOOL)
        return REFUSE(r, "the test 'sameas' with %s on both sides", type_name(a));
    *made = bool_value(a.kind == b.kind && is_true(a) == is_true(b));
    return ORTHIC_OK;
}

static orthic_status compares(runtime *r, const invocation *call, value *made) {
    bool holds;
    TRY(compare(r, (comparison)call->called->variant, call->self, *call->given[0], &holds));
    *made = bool_value(holds);
    return ORTHIC_OK;
}

static orthic_status has_remainder(runtime *r, const invocation *call, value *made) {
    bool holds;
    TRY(operate(r, MODULO, call->self, given_or(call, 0, int_value(2)), made));
    TRY(compare(r, EQUAL, *made, int_value(call->called->variant), &holds));
    *made = bool_value(holds);
    return ORTHIC_OK;
}

static const builtin tests[] = {
    {"defined", has_kind, ~KIND(UNDEFINED)},
    {"undefined", has_kind, KIND(UNDEFINED)},
    {"none", has_kind, KIND(NONE)},
    {"boolean", has_kind, KIND(BOOL)},
    {"integer", has_kind, KIND(INT)},
    {"float", has_kind, KIND(FLOAT)},
    {"number", has_kind, KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"string", has_kind, KIND(STRING)},
    {"mapping", has_kind, KIND(DICT)},
    {"sequence", has_kind, SEQUENCES},
    {"iterable", has_kind, ITERABLES},
    {"callable", has_kind, CALLABLES},
    {"true", is_that_bool, true},
    {"false", is_that_bool, false},
    {"escaped", is_escaped},
    {"sameas", is_same_object, 0, 1, {"other"}},
    {"odd", has_remainder, 1},
    {"even", has_remainder, 0},
    {"divisibleby", has_remainder, 0, 1, {"num"}},
    {"in", compares, IN, 1, {"seq"}},
    {"==", compares, EQUAL, 1, {""}},
    {"eq", compares, EQUAL, 1, {""}},
    {"equalto", compares, EQUAL, 1, {""}},
    {"!=", compares, UNEQUAL, 1, {""}},
    {"ne", compares, UNEQUAL, 1, {""}},
    {"<", compares, LESS, 1, {""}},
    {"lt", compares, LESS, 1, {""}},
    {"lessthan", compares, LESS, 1, {""}},
    {"<=", compares, AT_MOST, 1, {""}},
    {"le", compares, AT_MOST, 1, {""}},
    {">", compares, GREATER, 1, {""}},
    {"gt", compares, GREATER, 1, {""}},
    {"greaterthan", compares, GREATER, 1, {""}},
    {">=", compares, AT_LEAST, 1, {""}},
    {"ge", compares, AT_LEAST, 1, {""}},
    {"lower"},
    {"upper"},
    {"filter"},
    {"test"},
    {0},
};

const builtin *test_find(value name) { return builtin_find(tests, name); }
