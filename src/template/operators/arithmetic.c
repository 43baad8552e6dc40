#include "template/operators/arithmetic.h"

#include <math.h>

#include "template/operators/sequences.h"
#include "template/text/printing.h"
#include "template/text/strings.h"
#include "template/values/numbers.h"

static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**", "~"};

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    *result = exponent == 0 || base > 0;
    for (; base > 1 && exponent > 0; exponent--)
        if (__builtin_mul_overflow(*result, base, result))
            return true;
    return false;
}

static orthic_status on_integers(runtime *r, operation how, int64_t a, int64_t b, value *made) {
    int64_t result = 0;
    bool overflows;
    if (how == ADD) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (how == SUBTRACT) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (how == MULTIPLY) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (how == POWER) {
        if (a < 0 || b < 0) /* in jinja2 the sign of a base binds differently once it is folded */
            return REFUSE(r, "** with a negative number");
        overflows = power_overflows(a, b, &result);
    } else if (!(overflows = a == INT64_MIN && b == -1)) {
        const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
        result = how == MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    }
    *made = int_value(result);
    return overflows ? REFUSE(r, "an integer beyond 64 bits") : ORTHIC_OK;
}

static double real_modulo(double a, double b) {
    const double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static orthic_status on_numbers(runtime *r, operation how, value a, value b, value *made) {
    double x, y;
    if ((how == DIVIDE || how == FLOOR_DIVIDE || how == MODULO) && !is_true(b))
        return FAULT(r, "division by zero");
    if (is_integer(a) && is_integer(b) && how != DIVIDE)
        return on_integers(r, how, a.integer, b.integer, made);
    TRY(number_as_real(r, a, &x));
    TRY(number_as_real(r, b, &y));
    switch (how) {
    case ADD: return real_value(r, x + y, made);
    case SUBTRACT: return real_value(r, x - y, made);
    case MULTIPLY: return real_value(r, x * y, made);
    case DIVIDE: return real_value(r, x / y, made);
    case MODULO: return real_value(r, real_modulo(x, y), made);
    default: return REFUSE(r, "%s with a float", symbols[how]);
    }
}

static bool is_repeatable(value v) { return v.kind == VALUE_STRING || is_array(v); }

orthic_status operate(runtime *r, operation how, value a, value b, value *made) {
    if (how == JOIN) {
        TRY(value_as_string(r, a, &a));
        TRY(value_as_string(r, b, &b));
        return concatenate(r, a, b, made);
    }
    if (is_number(a) && is_number(b))
        return on_numbers(r, how, a, b, made);
    if (how == ADD && a.kind == b.kind && is_repeatable(a)) {
        const bool is_markup = a.is_markup || b.is_markup;
        if (is_markup) {
            TRY(string_escape(r, a, &a));
            TRY(string_escape(r, b, &b));
        }
        TRY(concatenate(r, a, b, made));
        made->is_markup = is_markup;
        return ORTHIC_OK;
    }
    if (how == MULTIPLY && is_repeatable(a) && is_integer(b))
        return repeat(r, a, b.integer, made);
    if (how == MULTIPLY && is_integer(a) && is_repeatable(b))
        return repeat(r, b, a.integer, made);
    if (how == MODULO && a.kind == VALUE_STRING)
        return REFUSE(r, "formatting a string with %%");
    if (how == SUBTRACT && (is_view(a) || is_view(b)))
        return REFUSE(r, "a difference of sets");
    if (a.kind == VALUE_UNDEFINED || b.kind == VALUE_UNDEFINED)
        return WRONG_TYPE(r, symbols[how], a.kind == VALUE_UNDEFINED ? a : b);
    return FAULT(r, "%s cannot take %s and %s", symbols[how], type_name(a), type_name(b));
}

orthic_status apply_sign(runtime *r, bool is_minus, value v, value *made) {
    if (!is_number(v))
        return WRONG_TYPE(r, "a sign", v);
    return on_numbers(r, MULTIPLY, v, int_value(is_minus ? -1 : 1), made);
}
