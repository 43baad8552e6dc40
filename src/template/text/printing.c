#include "template/text/printing.h"

#include "template/text/strings.h"
#include "template/values/numbers.h"

static orthic_status write_escape(runtime *r, uint32_t code) {
    switch (code) {
    case '\n': return output_text(r, "\\n");
    case '\r': return output_text(r, "\\r");
    case '\t': return output_text(r, "\\t");
    case '\\': return output_text(r, "\\\\");
    case '\'': return output_text(r, "\\'");
    default:
        return write_format(r,
                            code < 0x100     ? "\\x%02x"
                            : code < 0x10000 ? "\\u%04x"
                                             : "\\U%08x",
                            (unsigned)code);
    }
}

static orthic_status write_quoted(runtime *r, value string) {
    const size_t count = (size_t)string.count;
    const char quote =
        memchr(string.text, '\'', count) && !memchr(string.text, '"', count) ? '"' : '\'';
    const char *end = string_end(string), *plain = string.text;
    TRY(output_bytes(r, &quote, 1));
    for (const char *at = plain; at < end;) {
        const char *start = at;
        const uint32_t code = next_code_point(&at, end);
        if (!unicode_is_assigned(code)) /* a newer Python may print it */
            return REFUSE(r, "the repr of the unassigned U+%04X", (unsigned)code);
        if (code != (uint32_t)quote && code != '\\' && unicode_is_printable(code))
            continue;
        TRY(output_bytes(r, plain, start - plain));
        TRY(write_escape(r, code));
        plain = at;
    }
    TRY(output_bytes(r, plain, end - plain));
    return output_bytes(r, &quote, 1);
}

static orthic_status write_repr(runtime *r, value v) {
    if (v.is_markup)
        return REFUSE(r, "the repr of %s", type_name(v));
    if (v.kind == VALUE_UNDEFINED)
        return output_text(r, "Undefined");
    return v.kind == VALUE_STRING ? write_quoted(r, v) : write_value(r, v);
}

static orthic_status write_container(runtime *r, value v, const char *open, const char *close) {
    const bool is_dict = v.kind == VALUE_DICT;
    TRY(descend(r));
    TRY(output_text(r, open));
    for (int64_t i = 0; i < (is_dict ? v.dict->count : v.count); i++) {
        if (i > 0)
            TRY(output_text(r, ", "));
        if (is_dict) {
            TRY(write_repr(r, v.dict->keys[i]));
            TRY(output_text(r, ": "));
        }
        TRY(write_repr(r, is_dict ? v.dict->values[i] : v.items[i]));
    }
    r->levels--;
    return output_text(r, close);
}

orthic_status write_value(runtime *r, value v) {
    switch (v.kind) {
    case VALUE_UNDEFINED: return ORTHIC_OK;
    case VALUE_NONE: return output_text(r, "None");
    case VALUE_BOOL: return output_text(r, v.integer ? "True" : "False");
    case VALUE_INT: return write_format(r, "%lld", (long long)v.integer);
    case VALUE_FLOAT: return write_real(r, v.real);
    case VALUE_STRING: return output_bytes(r, v.text, v.count);
    case VALUE_LIST: return write_container(r, v, "[", "]");
    case VALUE_TUPLE: return write_container(r, v, "(", v.count == 1 ? ",)" : ")");
    case VALUE_DICT: return write_container(r, v, "{", "}");
    default: return REFUSE(r, "printing %s", type_name(v));
    }
}

orthic_status value_as_string(runtime *r, value v, value *string) {
    const int64_t start = r->text->count;
    *string = v;
    if (v.kind == VALUE_STRING)
        return ORTHIC_OK;
    TRY(write_value(r, v));
    return take_written(r, start, string);
}
