#include "template/builtins/methods.h"

#include "template/operators/comparison.h"
#include "template/operators/sequences.h"
#include "template/text/printing.h"
#include "template/text/strings.h"
#include "template/values/dictionary.h"

enum { FROM_END = 1, MUST_FIND = 2 };

static orthic_status need_string(runtime *r, const invocation *call, value v) {
    return v.kind == VALUE_STRING ? ORTHIC_OK : WRONG_TYPE(r, call->called->name, v);
}

static orthic_status refuse_bounds(runtime *r, const invocation *call) {
    return call->given[1] ? REFUSE(r, "the method '%s' with a start", call->called->name)
                          : ORTHIC_OK;
}

static orthic_status strip(runtime *r, const invocation *call, value *made) {
    return string_strip(r, call->self, given_or_none(call, 0), call->called->variant, made);
}

static orthic_status split(runtime *r, const invocation *call, value *made) {
    int64_t most = -1;
    TRY(given_integer(r, call, 1, &most));
    return string_split(r, call->self, given_or_none(call, 0), most, call->called->variant, made);
}

static orthic_status split_lines(runtime *r, const invocation *call, value *made) {
    int64_t keep_ends = 0;
    TRY(given_integer(r, call, 0, &keep_ends));
    return string_lines(r, call->self, keep_ends, made);
}

static orthic_status match_affix(runtime *r, const invocation *call, value affix, bool *has) {
    const value self = call->self;
    TRY(need_string(r, call, affix));
    *has = affix.count <= self.count &&
           !memcmp(self.text + (call->called->variant == FROM_END ? self.count - affix.count : 0),
                   affix.text, (size_t)affix.count);
    return spend_on_bytes(r, min_i64(affix.count, self.count));
}

static orthic_status has_affix(runtime *r, const invocation *call, value *made) {
    const value *given = call->given[0];
    const value choices = given->kind == VALUE_TUPLE ? *given : list_value(given, 1);
    bool has = false;
    TRY(refuse_bounds(r, call));
    for (int64_t i = 0; i < choices.count && !has; i++)
        TRY(match_affix(r, call, choices.items[i], &has));
    *made = bool_value(has);
    return ORTHIC_OK;
}

static orthic_status remove_affix(runtime *r, const invocation *call, value *made) {
    bool has;
    TRY(match_affix(r, call, *call->given[0], &has));
    const int64_t cut = has ? call->given[0]->count : 0;
    *made = string_value(call->self.text + (call->called->variant == FROM_END ? 0 : cut),
                         call->self.count - cut);
    return ORTHIC_OK;
}

static orthic_status find(runtime *r, const invocation *call, value *made) {
    const char *found;
    TRY(refuse_bounds(r, call));
    TRY(need_string(r, call, *call->given[0]));
    TRY(string_find(r, call->self, *call->given[0], call->called->variant & FROM_END, &found));
    if (!found && call->called->variant & MUST_FIND)
        return FAULT(r, "the string does not contain \"%.*s\"", SHOWN(*call->given[0]));
    *made = int_value(-1);
    return found ? value_length(r, string_between(call->self.text, found), &made->integer)
                 : ORTHIC_OK;
}

static orthic_status count_parts(runtime *r, const invocation *call, value *made) {
    const value part = *call->given[0];
    const char *at = call->self.text, *end = string_end(call->self);
    TRY(refuse_bounds(r, call));
    TRY(need_string(r, call, part));
    *made = int_value(0);
    if (part.count == 0) {
        TRY(value_length(r, call->self, &made->integer));
        made->integer++;
        return ORTHIC_OK;
    }
    for (;; at += part.count, made->integer++) {
        TRY(string_find(r, string_between(at, end), part, false, &at));
        if (!at)
            return ORTHIC_OK;
    }
}

static orthic_status replace(runtime *r, const invocation *call, value *made) {
    int64_t most = -1;
    TRY(need_string(r, call, *call->given[0]));
    TRY(need_string(r, call, *call->given[1]));
    TRY(given_integer(r, call, 2, &most));
    return string_replace(r, call->self, *call->given[0], *call->given[1], most, made);
}

static orthic_status change_case(runtime *r, const invocation *call, value *made) {
    return string_change_case(r, call->self, (case_style)call->called->variant, made);
}

static orthic_status join(runtime *r, const invocation *call, value *made) {
    const int64_t start = r->text->count;
    value items;
    TRY(value_items(r, *call->given[0], &items));
    for (int64_t i = 0; i < items.count; i++) {
        TRY(need_string(r, call, item_at(items, i)));
        TRY(output_bytes(r, call->self.text, i > 0 ? call->self.count : 0));
        TRY(write_value(r, item_at(items, i)));
    }
    return take_written(r, start, made);
}

/* Only the fields `{}`, and doubled braces. */
static orthic_status format(runtime *r, const invocation *call, value *made) {
    const char *at = call->self.text, *end = string_end(call->self);
    const int64_t start = r->text->count;
    for (int64_t used = 0; at < end; at++) {
        const bool is_brace = *at == '{' || *at == '}';
        if (!is_brace || (at + 1 < end && at[1] == *at)) {
            TRY(output_bytes(r, at, 1));
        } else if (*at != '{' || at + 1 == end || at[1] != '}') {
            return REFUSE(r, "the method 'format' with a field other than {}");
        } else if (used == call->all->count) {
            return FAULT(r, "the method 'format' got too few arguments");
        } else {
            TRY(write_value(r, call->all->positional[used++]));
        }
        at += is_brace;
    }
    return take_written(r, start, made);
}

static orthic_status get(runtime *r, const invocation *call, value *made) {
    const value *found;
    TRY(dict_find(r, call->self.dict, *call->given[0], &found));
    *made = found ? *found : given_or_none(call, 1);
    return ORTHIC_OK;
}

static orthic_status view(runtime *r, const invocation *call, value *made) {
    (void)r;
    *made = (value){.kind = (value_kind)call->called->variant, .dict = call->self.dict};
    return ORTHIC_OK;
}

static orthic_status search_items(runtime *r, const invocation *call, value *made) {
    const bool wants_index = call->called->variant == MUST_FIND;
    TRY(refuse_bounds(r, call));
    *made = int_value(0);
    for (int64_t i = 0; i < call->self.count; i++) {
        bool is_equal;
        TRY(compare(r, EQUAL, call->self.items[i], *call->given[0], &is_equal));
        made->integer = wants_index ? i : made->integer + is_equal;
        if (wants_index && is_equal)
            return ORTHIC_OK;
    }
    return wants_index ? FAULT(r, "the method 'index' found no such item") : ORTHIC_OK;
}

static const builtin string_methods[] = {
    {"strip", strip, BOTH_SIDES, 0, {""}},
    {"lstrip", strip, LEFT_SIDE, 0, {""}},
    {"rstrip", strip, RIGHT_SIDE, 0, {""}},
    {"split", split, 0, 0, {"sep", "maxsplit"}},
    {"rsplit", split, FROM_END, 0, {"sep", "maxsplit"}},
    {"splitlines", split_lines, 0, 0, {"keepends"}},
    {"startswith", has_affix, 0, 1, {"", "", ""}},
    {"endswith", has_affix, FROM_END, 1, {"", "", ""}},
    {"removeprefix", remove_affix, 0, 1, {""}},
    {"removesuffix", remove_affix, FROM_END, 1, {""}},
    {"find", find, 0, 1, {"", "", ""}},
    {"rfind", find, FROM_END, 1, {"", "", ""}},
    {"index", find, MUST_FIND, 1, {"", "", ""}},
    {"rindex", find, MUST_FIND | FROM_END, 1, {"", "", ""}},
    {"count", count_parts, 0, 1, {"", "", ""}},
    {"replace", replace, 0, 2, {"", "", ""}},
    {"lower", change_case, ALL_LOWER},
    {"upper", change_case, ALL_UPPER},
    {"capitalize", change_case, CAPITALIZED},
    {"title", change_case, METHOD_TITLE},
    {"join", join, 0, 1, {""}},
    {"format", format, 0, VARIADIC},
    {0},
};

static const builtin dict_methods[] = {
    {"get", get, 0, 1, {"", ""}},
    {"keys", view, VALUE_KEYS},
    {"values", view, VALUE_VALUES},
    {"items", view, VALUE_ITEMS},
    {0},
};

static const builtin array_methods[] = {
    {"index", search_items, MUST_FIND, 1, {"", "", ""}},
    {"count", search_items, 0, 1, {""}},
    {0},
};

orthic_status method_call(runtime *r, value self, value name, const call_arguments *arguments,
                          value *made) {
    const builtin *method = builtin_find(self.kind == VALUE_STRING ? string_methods
                                         : self.kind == VALUE_DICT ? dict_methods
                                                                   : array_methods,
                                         name);
    return method ? builtin_call(r, method, "method", self, arguments, made)
                  : REFUSE(r, "the method '%.*s' of %s", SHOWN(name), type_name(self));
}
