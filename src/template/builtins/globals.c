#include "template/builtins/globals.h"

#include <time.h>

#include "template/text/dates.h"
#include "template/text/printing.h"
#include "template/values/dictionary.h"

enum { LONGEST_RANGE = 100000 }; /* the limit of jinja2's sandbox */

orthic_status namespace_set(runtime *r, value target, value name, value item) {
    if (name.kind == VALUE_STRING && name.count > 0 && name.text[0] == '_')
        return FAULT(r, "a namespace cannot hold '%.*s', which starts with _", SHOWN(name));
    return dict_set(r, target.dict, name, item);
}

static orthic_status put(runtime *r, value target, value key, value item) {
    return target.kind == VALUE_NAMESPACE ? namespace_set(r, target, key, item)
                                          : dict_set(r, target.dict, key, item);
}

static orthic_status make_table(runtime *r, const invocation *call, value *made) {
    static const dictionary empty;
    const call_arguments *all = call->all;
    if (all->count > 1)
        return FAULT(r, "the function '%s' got too many arguments", call->called->name);
    if (all->count == 1 && all->positional->kind != VALUE_DICT)
        return REFUSE(r, "%s() of %s", call->called->name, type_name(*all->positional));
    const dictionary *first = all->count ? all->positional->dict : &empty;
    TRY(dict_create(r, first->count + all->keyword_count, made));
    made->kind = (value_kind)call->called->variant;
    for (int64_t i = 0; i < first->count; i++)
        TRY(put(r, *made, first->keys[i], first->values[i]));
    for (int64_t i = 0; i < all->keyword_count; i++)
        TRY(put(r, *made, all->keywords[2 * i], all->keywords[2 * i + 1]));
    return ORTHIC_OK;
}

static orthic_status make_range(runtime *r, const invocation *call, value *made) {
    int64_t start = 0, stop = 0, step = 1, span;
    TRY(given_integer(r, call, 0, call->given[1] ? &start : &stop));
    TRY(given_integer(r, call, 1, &stop));
    TRY(given_integer(r, call, 2, &step));
    if (step == 0)
        return FAULT(r, "a range's step cannot be zero");
    if (step == INT64_MIN ||
        __builtin_sub_overflow(step > 0 ? stop : start, step > 0 ? start : stop, &span))
        return REFUSE(r, "an integer beyond 64 bits");
    const int64_t count = ceil_div(max_i64(span, 0), step > 0 ? step : -step);
    if (count > LONGEST_RANGE)
        return FAULT(r, "a range exceeds the limit of %d items", LONGEST_RANGE);
    *made = (value){.kind = VALUE_RANGE, .count = count, .integer = start, .step = step};
    return ORTHIC_OK;
}

static orthic_status raise_exception(runtime *r, const invocation *call, value *made) {
    TRY(value_as_string(r, *call->given[0], made));
    return FAULT(r, "it raises \"%.*s\"", SHOWN(*made));
}

static orthic_status strftime_now(runtime *r, const invocation *call, value *made) {
    const int64_t start = r->text->count;
    const value *fixed;
    struct tm now;
    if (call->given[0]->kind != VALUE_STRING)
        return WRONG_TYPE(r, "strftime_now", *call->given[0]);
    TRY(dict_find(r, call->self.dict, text_value("strftime_now_seconds"), &fixed));
    const bool is_fixed = fixed && fixed->kind == VALUE_INT;
    const time_t seconds = is_fixed ? (time_t)fixed->integer : time(NULL);
    if (!(is_fixed ? gmtime_r(&seconds, &now) : localtime_r(&seconds, &now)) ||
        now.tm_year < 1000 - 1900 || now.tm_year > 9999 - 1900)
        return REFUSE(r, "a year that has not four digits");
    TRY(write_date(r, *call->given[0], &now));
    return take_written(r, start, made);
}

const builtin global_functions[] = {
    {"namespace", make_table, VALUE_NAMESPACE, VARIADIC},
    {"dict", make_table, VALUE_DICT, VARIADIC},
    {"range", make_range, 0, 1, {"", "", ""}},
    {"raise_exception", raise_exception, 0, 1, {"message"}},
    {"strftime_now", strftime_now, 0, 1, {"format"}},
    {"cycler"},
    {"joiner"},
    {"lipsum"},
    {0},
};
