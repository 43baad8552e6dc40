#include "template/values/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_DIGITS = 100 };

orthic_status number_as_real(runtime *r, value number, double *real) {
    const int64_t exact = INT64_C(1) << 53;
    if (is_integer(number) && (number.integer > exact || number.integer < -exact))
        return REFUSE(r, "an integer beyond 2^53 as a float");
    *real = is_integer(number) ? (double)number.integer : number.real;
    return ORTHIC_OK;
}

orthic_status real_value(runtime *r, double real, value *made) {
    *made = (value){.kind = VALUE_FLOAT, .real = real};
    return isfinite(real) ? ORTHIC_OK : REFUSE(r, "a float that overflows");
}

orthic_status number_order(runtime *r, value a, value b, int *order) {
    double x, y;
    if (is_integer(a) && is_integer(b)) {
        *order = (a.integer > b.integer) - (a.integer < b.integer);
        return ORTHIC_OK;
    }
    TRY(number_as_real(r, a, &x));
    TRY(number_as_real(r, b, &y));
    *order = (x > y) - (x < y);
    return ORTHIC_OK;
}

/* Without a decimal point, strtod is the same in every locale. */
static double scaled(const char *digits, int exponent) {
    char text[MOST_DIGITS + 16];
    snprintf(text, sizeof text, "%se%d", digits, exponent);
    return strtod(text, NULL);
}

static bool read_exponent(const char **at, const char *end, int *exponent) {
    const bool is_negative = *at < end && **at == '-';
    *at += *at < end && (**at == '-' || **at == '+');
    const char *first = *at;
    for (; *at < end && is_digit(**at); ++*at)
        *exponent = (int)min_i64(*exponent * 10 + (**at - '0'), 100000);
    *exponent = is_negative ? -*exponent : *exponent;
    return *at > first;
}

orthic_status number_parse(runtime *r, value text, value *number) {
    const char *at = text.text, *end = at + text.count;
    const bool is_negative = at < end && *at == '-';
    char digits[MOST_DIGITS + 1] = {0};
    int count = 0, point = -1, exponent = 0;
    *number = (value){.kind = VALUE_NONE};
    for (at += at < end && (*at == '-' || *at == '+'); at < end; at++) {
        if (count == MOST_DIGITS)
            return REFUSE(r, "a number of %d digits or more", MOST_DIGITS);
        if (is_digit(*at))
            digits[count++] = *at;
        else if (*at == '.' && point < 0)
            point = count;
        else
            break;
    }
    const bool has_exponent = at < end && (*at | 0x20) == 'e';
    at += has_exponent;
    if (count == 0 || (has_exponent && !read_exponent(&at, end, &exponent)) || at < end)
        return ORTHIC_OK;
    if (has_exponent || point >= 0) {
        const double real = scaled(digits, exponent - (point < 0 ? 0 : count - point));
        return real_value(r, is_negative ? -real : real, number);
    }
    int64_t whole = 0;
    for (int i = 0; i < count; i++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, digits[i] - '0', &whole))
            return REFUSE(r, "an integer beyond 64 bits");
    *number = int_value(is_negative ? -whole : whole);
    return ORTHIC_OK;
}

/* The fewest digits that read back as `real`, and the power of ten of the first. */
static int shortest_digits(double real, char digits[24]) {
    for (int count = 1;; count++) {
        char text[48];
        long long whole = 0;
        snprintf(text, sizeof text, "%.*e", count - 1, real);
        const char *mark = strrchr(text, 'e');
        for (const char *at = text; at < mark; at++)
            whole = is_digit(*at) ? whole * 10 + (*at - '0') : whole;
        const int last = (int)strtol(mark + 1, NULL, 10) - (count - 1);
        /* Above a power of two the gap is wider, so digits that are not the nearest may do. */
        for (int up = 0; up < 2; up++) {
            const int length = snprintf(digits, 24, "%lld", whole + up);
            if (count == 17 || scaled(digits, last) == real)
                return last + length - 1;
        }
    }
}

orthic_status write_real(runtime *r, double real) {
    static const char zeros[] = "0000000000000000";
    char digits[24];
    const char *sign = signbit(real) ? "-" : "";
    TRY(spend(r, 200));
    const int power = shortest_digits(fabs(real), digits), count = (int)strlen(digits);
    if (power < -4 || power >= 16)
        return write_format(r, "%s%c%s%se%+03d", sign, digits[0], count > 1 ? "." : "", digits + 1,
                            power);
    if (power < 0)
        return write_format(r, "%s0.%.*s%s", sign, -power - 1, zeros, digits);
    if (count <= power + 1)
        return write_format(r, "%s%s%.*s.0", sign, digits, power + 1 - count, zeros);
    return write_format(r, "%s%.*s.%s", sign, power + 1, digits, digits + power + 1);
}
