#include "template/builtins/tojson.h"

#include "template/operators/arithmetic.h"
#include "template/operators/comparison.h"
#include "template/operators/sequences.h"
#include "template/text/printing.h"
#include "template/text/strings.h"

typedef struct {
    bool is_ascii, sorts_keys;
    value indent; /* a string, or None for one line */
    value comma, colon;
} json_style;

static orthic_status write_json(runtime *r, const json_style *style, value v, int depth);

static orthic_status write_escape(runtime *r, uint32_t code) {
    static const char named[] = "\"\\\n\r\t\b\f", letters[] = "\"\\nrtbf";
    const char *found = code > 0 && code < 0x80 ? strchr(named, (int)code) : NULL;
    if (found)
        return output_bytes(r, (char[]){'\\', letters[found - named]}, 2);
    if (code < 0x10000)
        return write_format(r, "\\u%04x", (unsigned)code);
    return write_format(r, "\\u%04x\\u%04x", (unsigned)(0xd800 + ((code - 0x10000) >> 10)),
                        (unsigned)(0xdc00 + (code & 0x3ff)));
}

static orthic_status write_string(runtime *r, const json_style *style, value string) {
    const char *end = string_end(string), *plain = string.text;
    TRY(output_text(r, "\""));
    for (const char *at = plain; at < end;) {
        const unsigned char byte = (unsigned char)*at;
        if (byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7f || !style->is_ascii)) {
            at++;
            continue;
        }
        TRY(output_bytes(r, plain, at - plain));
        TRY(write_escape(r, next_code_point(&at, end)));
        plain = at;
    }
    TRY(output_bytes(r, plain, end - plain));
    return output_text(r, "\"");
}

static orthic_status write_key(runtime *r, const json_style *style, value key) {
    const char *quote = key.kind == VALUE_STRING ? "" : "\"";
    TRY(output_text(r, quote));
    TRY(write_json(r, style, key, 0));
    TRY(output_text(r, quote));
    return write_value(r, style->colon);
}

static orthic_status start_line(runtime *r, const json_style *style, int depth) {
    for (int i = 0; i <= depth && style->indent.kind != VALUE_NONE; i++)
        TRY(write_value(r, i == 0 ? text_value("\n") : style->indent));
    return ORTHIC_OK;
}

static orthic_status write_container(runtime *r, const json_style *style, value v, int depth) {
    const bool is_dict = v.kind == VALUE_DICT;
    const int64_t count = is_dict ? v.dict->count : v.count;
    value *sorted = NULL, list;
    if (is_dict && style->sorts_keys) {
        TRY(copy_items(r, (value){.kind = VALUE_ITEMS, .dict = v.dict}, &sorted, &list));
        TRY(sort_by_keys(r, sorted, v.dict->keys, count, false));
    }
    TRY(descend(r));
    TRY(output_text(r, is_dict ? "{" : "["));
    for (int64_t i = 0; i < count; i++) {
        if (i > 0)
            TRY(write_value(r, style->comma));
        TRY(start_line(r, style, depth + 1));
        if (is_dict)
            TRY(write_key(r, style, sorted ? sorted[i].items[0] : v.dict->keys[i]));
        const value *item = sorted    ? &sorted[i].items[1]
                            : is_dict ? &v.dict->values[i]
                                      : &v.items[i];
        TRY(write_json(r, style, *item, depth + 1));
    }
    if (count > 0)
        TRY(start_line(r, style, depth));
    r->levels--;
    return output_text(r, is_dict ? "}" : "]");
}

static orthic_status write_json(runtime *r, const json_style *style, value v, int depth) {
    switch (v.kind) {
    case VALUE_NONE: return output_text(r, "null");
    case VALUE_BOOL: return output_text(r, v.integer ? "true" : "false");
    case VALUE_INT:
    case VALUE_FLOAT: return write_value(r, v);
    case VALUE_STRING: return write_string(r, style, v);
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_DICT: return write_container(r, style, v, depth);
    default: return WRONG_TYPE(r, "tojson", v);
    }
}

orthic_status filter_tojson(runtime *r, const invocation *call, value *made) {
    json_style style = {.is_ascii = given_true(call, 0),
                        .sorts_keys = given_true(call, 3),
                        .indent = given_or_none(call, 1)};
    const value separators = given_or_none(call, 2);
    style.comma = text_value(style.indent.kind == VALUE_NONE ? ", " : ",");
    style.colon = text_value(": ");
    if (is_integer(style.indent))
        TRY(operate(r, MULTIPLY, text_value(" "), style.indent, &style.indent));
    if (style.indent.is_markup ||
        (style.indent.kind != VALUE_NONE && style.indent.kind != VALUE_STRING))
        return REFUSE(r, "%s as the indent of tojson", type_name(style.indent));
    if (separators.kind != VALUE_NONE) {
        bool is_pair = is_array(separators) && separators.count == 2;
        for (int i = 0; i < 2 && is_pair; i++)
            is_pair = separators.items[i].kind == VALUE_STRING && !separators.items[i].is_markup;
        if (!is_pair)
            return REFUSE(r, "anything but two strings as the separators of tojson");
        style.comma = separators.items[0], style.colon = separators.items[1];
    }
    const int64_t start = r->text->count;
    TRY(write_json(r, &style, call->self, 0));
    return take_written(r, start, made);
}
