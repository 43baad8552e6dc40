#include "template/builtins/scalar_filters.h"

#include <math.h>
#include <strings.h>

#include "template/operators/arithmetic.h"
#include "template/text/printing.h"
#include "template/text/strings.h"
#include "template/values/numbers.h"

enum { AS_IT_IS, MARKED_SAFE, ESCAPED };

static orthic_status to_string(runtime *r, const invocation *call, value *made) {
    TRY(value_as_string(r, call->self, made));
    made->is_markup |= call->called->variant == MARKED_SAFE;
    return call->called->variant == ESCAPED ? string_escape(r, *made, made) : ORTHIC_OK;
}

static orthic_status trim(runtime *r, const invocation *call, value *made) {
    TRY(value_as_string(r, call->self, made));
    return string_strip(r, *made, given_or_none(call, 0), BOTH_SIDES, made);
}

static orthic_status change_case(runtime *r, const invocation *call, value *made) {
    TRY(value_as_string(r, call->self, made));
    return string_change_case(r, *made, (case_style)call->called->variant, made);
}

static orthic_status replace(runtime *r, const invocation *call, value *made) {
    value string, old, replacement;
    int64_t most = -1;
    TRY(value_as_string(r, call->self, &string));
    TRY(value_as_string(r, *call->given[0], &old));
    TRY(value_as_string(r, *call->given[1], &replacement));
    if (given_or_none(call, 2).kind != VALUE_NONE)
        TRY(given_integer(r, call, 2, &most));
    return string_replace(r, string, old, replacement, most, made);
}

static orthic_status indent(runtime *r, const invocation *call, value *made) {
    value margin = given_or(call, 0, int_value(4)), lines;
    if (call->self.kind != VALUE_STRING)
        return WRONG_TYPE(r, "indent", call->self);
    if (call->self.is_markup || margin.is_markup)
        return REFUSE(r, "indenting with a string marked safe");
    if (margin.kind != VALUE_STRING)
        TRY(operate(r, MULTIPLY, text_value(" "), margin, &margin));
    TRY(operate(r, ADD, call->self, text_value("\n"), &lines));
    TRY(string_lines(r, lines, false, &lines));
    const int64_t start = r->text->count;
    for (int64_t i = 0; i < lines.count; i++) {
        TRY(output_text(r, i > 0 ? "\n" : ""));
        if (i == 0 ? given_true(call, 1) : lines.items[i].count > 0 || given_true(call, 2))
            TRY(write_value(r, margin));
        TRY(write_value(r, lines.items[i]));
    }
    return take_written(r, start, made);
}

static orthic_status or_default(runtime *r, const invocation *call, value *made) {
    const bool is_absent =
        call->self.kind == VALUE_UNDEFINED || (given_true(call, 1) && !is_true(call->self));
    (void)r;
    *made = is_absent ? given_or(call, 0, text_value("")) : call->self;
    return ORTHIC_OK;
}

/* Python also reads underscores, other scripts' digits, infinities and NaN. */
static bool may_be_unusual_number(value text) {
    bool is_unusual = false;
    for (int64_t i = 0; i < text.count; i++) {
        const char c = text.text[i];
        if (c == '_' || c & 0x80 || (c >= 0x1c && c <= 0x1f))
            is_unusual = true;
        else if ((c | 0x20) >= 'a' && (c | 0x20) <= 'z' && !strchr("aefinty", c | 0x20))
            return false;
        else if (text.count - i >= 3)
            is_unusual |=
                !strncasecmp(text.text + i, "inf", 3) || !strncasecmp(text.text + i, "nan", 3);
    }
    return is_unusual;
}

/* None if Python would make no number of it. */
static orthic_status as_number(runtime *r, const invocation *call, value *number) {
    value v = call->self;
    *number = is_number(v) ? v : (value){.kind = VALUE_NONE};
    if (v.kind == VALUE_UNDEFINED)
        return WRONG_TYPE(r, call->called->name, v);
    if (v.kind != VALUE_STRING)
        return ORTHIC_OK;
    TRY(spend(r, v.count));
    if (may_be_unusual_number(v))
        return REFUSE(r, "the filter '%s' on \"%.*s\"", call->called->name, SHOWN(v));
    TRY(string_strip(r, v, (value){.kind = VALUE_NONE}, BOTH_SIDES, &v));
    TRY(number_parse(r, v, number));
    if (number->kind == VALUE_INT && number->integer == 0 && v.text[0] == '-')
        *number = (value){.kind = VALUE_FLOAT, .real = -0.0};
    return ORTHIC_OK;
}

static orthic_status to_int(runtime *r, const invocation *call, value *made) {
    if (call->given[1])
        return REFUSE(r, "the filter 'int' with a base");
    TRY(as_number(r, call, made));
    if (made->kind == VALUE_FLOAT && fabs(made->real) >= 0x1p63)
        return REFUSE(r, "an integer beyond 64 bits");
    *made = made->kind == VALUE_NONE
                ? given_or(call, 0, int_value(0))
                : int_value(is_integer(*made) ? made->integer : (int64_t)made->real);
    return ORTHIC_OK;
}

static orthic_status to_float(runtime *r, const invocation *call, value *made) {
    TRY(as_number(r, call, made));
    if (made->kind == VALUE_NONE)
        *made = given_or(call, 0, (value){.kind = VALUE_FLOAT, .real = 0});
    else if (is_integer(*made))
        *made = (value){.kind = VALUE_FLOAT, .real = (double)made->integer};
    return ORTHIC_OK;
}

static orthic_status absolute(runtime *r, const invocation *call, value *made) {
    const value v = call->self;
    if (!is_number(v))
        return WRONG_TYPE(r, "abs", v);
    return apply_sign(r, is_integer(v) ? v.integer < 0 : signbit(v.real) != 0, v, made);
}

const builtin scalar_filters[] = {
    {"string", to_string, AS_IT_IS},
    {"safe", to_string, MARKED_SAFE},
    {"escape", to_string, ESCAPED},
    {"e", to_string, ESCAPED},
    {"trim", trim, 0, 0, {"chars"}},
    {"lower", change_case, ALL_LOWER},
    {"upper", change_case, ALL_UPPER},
    {"capitalize", change_case, CAPITALIZED},
    {"title", change_case, FILTER_TITLE},
    {"replace", replace, 0, 2, {"old", "new", "count"}},
    {"indent", indent, 0, 0, {"width", "first", "blank"}},
    {"default", or_default, 0, 0, {"default_value", "boolean"}},
    {"d", or_default, 0, 0, {"default_value", "boolean"}},
    {"int", to_int, 0, 0, {"default", "base"}},
    {"float", to_float, 0, 0, {"default"}},
    {"abs", absolute},
    {0},
};
