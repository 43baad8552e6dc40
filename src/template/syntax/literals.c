#include "template/syntax/literals.h"

#include "template/values/numbers.h"

static orthic_status read_hex_escape(runtime *r, const char **at, int digits) {
    uint32_t code = 0;
    for (; digits > 0; digits--, ++*at) {
        const int letter = **at | 0x20;
        if (!is_digit(**at) && (letter < 'a' || letter > 'f'))
            return FAULT(r, "an escape in a string has too few digits");
        code = code * 16 + (uint32_t)(is_digit(**at) ? **at - '0' : letter - 'a' + 10);
    }
    if (code > 0x10ffff)
        return FAULT(r, "an escape in a string is beyond Unicode");
    if (code >= 0xd800 && code < 0xe000)
        return REFUSE(r, "a surrogate in a string");
    return write_code_point(r, code);
}

/* `at` is after the backslash. */
static orthic_status read_escape(runtime *r, const char **at) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char c = *(*at)++, *letter = c ? strchr(letters, c) : NULL;
    if (letter)
        return output_bytes(r, meanings + (letter - letters), 1);
    if (c == 'x' || c == 'u' || c == 'U')
        return read_hex_escape(r, at, c == 'x' ? 2 : c == 'u' ? 4 : 8);
    if (c >= '0' && c <= '7') {
        uint32_t code = (uint32_t)(c - '0');
        for (int more = 2; more > 0 && **at >= '0' && **at <= '7'; more--)
            code = code * 8 + (uint32_t)(*(*at)++ - '0');
        return write_code_point(r, code);
    }
    if (c == 'N' || c & 0x80)
        return REFUSE(r, "a backslash before N or beyond ASCII");
    return output_bytes(r, *at - 2, c == '\n' ? 0 : 2);
}

orthic_status read_string_literal(runtime *r, const char **at, const char *end, value *string) {
    const int64_t start = r->text->count;
    const char quote = *(*at)++;
    while (*at < end && **at != quote) {
        const char *byte = (*at)++;
        TRY(*byte == '\\' && *at < end ? read_escape(r, at) : output_bytes(r, byte, 1));
    }
    if (*at == end)
        return FAULT(r, "a string has no end");
    ++*at;
    return take_written(r, start, string);
}

static const char *after_digits(const char *at) {
    while (is_digit(*at))
        at++;
    return at;
}

orthic_status read_number_literal(runtime *r, const char **at, value *number) {
    const char *start = *at, *end = after_digits(start);
    if (start[-1] != '.') { /* in `a.0.1` both are indices */
        if (*end == '.' && is_digit(end[1]))
            end = after_digits(end + 1);
        if ((*end | 0x20) == 'e') {
            const char *digits = end + 1 + (end[1] == '+' || end[1] == '-');
            end = is_digit(*digits) ? after_digits(digits) : end;
        }
    }
    if (*end == '_' || (*start == '0' && start[1] && strchr("0123456789bBoOxX", start[1])))
        return REFUSE(r, "a number with a prefix or an underscore");
    *at = end;
    return number_parse(r, string_value(start, end - start), number);
}
