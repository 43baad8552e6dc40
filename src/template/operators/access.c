#include "template/operators/access.h"

#include "template/operators/sequences.h"
#include "template/text/strings.h"
#include "template/values/dictionary.h"

/* All of Python's, since even one that cannot be called here is defined, and hides an item. */
static const char *const string_methods[] = {
    "capitalize",   "casefold",    "center",    "count",      "encode",       "endswith",
    "expandtabs",   "find",        "format",    "format_map", "index",        "isalnum",
    "isalpha",      "isascii",     "isdecimal", "isdigit",    "isidentifier", "islower",
    "isnumeric",    "isprintable", "isspace",   "istitle",    "isupper",      "join",
    "ljust",        "lower",       "lstrip",    "maketrans",  "partition",    "removeprefix",
    "removesuffix", "replace",     "rfind",     "rindex",     "rjust",        "rpartition",
    "rsplit",       "rstrip",      "split",     "splitlines", "startswith",   "strip",
    "swapcase",     "title",       "translate", "upper",      "zfill",        NULL};
static const char *const list_methods[] = {"copy", "count", "index", NULL};
static const char *const tuple_methods[] = {"count", "index", NULL};
static const char *const dict_methods[] = {"copy", "fromkeys", "get", "items",
                                           "keys", "values",   NULL};
static const char *const dict_mutators[] = {"clear",      "pop",    "popitem",
                                            "setdefault", "update", NULL};
static const char *const number_attributes[] = {
    "as_integer_ratio", "bit_count",   "bit_length", "conjugate", "denominator",
    "from_bytes",       "from_number", "fromhex",    "hex",       "imag",
    "is_integer",       "numerator",   "real",       "to_bytes",  NULL};

static orthic_status member_of(runtime *r, value v, value key, value *found) {
    const value *member;
    TRY(dict_find(r, v.dict, key, &member));
    if (member)
        *found = *member;
    return ORTHIC_OK;
}

static orthic_status python_attribute(runtime *r, value v, value name, value *found) {
    const char *const *methods = v.kind == VALUE_STRING  ? string_methods
                                 : v.kind == VALUE_LIST  ? list_methods
                                 : v.kind == VALUE_TUPLE ? tuple_methods
                                 : v.kind == VALUE_DICT  ? dict_methods
                                                         : NULL;
    *found = undefined_value(name);
    if (v.kind == VALUE_UNDEFINED)
        return WRONG_TYPE(r, "a lookup", v);
    if (v.kind == VALUE_NAMESPACE)
        return member_of(r, v, name, found);
    if (v.is_markup || v.kind > VALUE_DICT || (is_number(v) && is_among(name, number_attributes)))
        return REFUSE(r, "the attribute '%.*s' of %s", SHOWN(name), type_name(v));
    if (methods && is_among(name, methods))
        found->kind = VALUE_METHOD, found->is_fresh = true;
    return ORTHIC_OK;
}

orthic_status get_attribute(runtime *r, value v, value name, value *found) {
    TRY(python_attribute(r, v, name, found));
    if (v.kind != VALUE_DICT || found->kind == VALUE_METHOD || is_among(name, dict_mutators))
        return ORTHIC_OK;
    TRY(member_of(r, v, name, found));
    if (found->kind != VALUE_UNDEFINED && name.count > 4 && memcmp(name.text, "__", 2) == 0)
        return REFUSE(r, "the attribute '%.*s' of a dict", SHOWN(name));
    return ORTHIC_OK;
}

static orthic_status character_at(runtime *r, value string, int64_t index, value *found) {
    const char *start, *end;
    if (index >= 0) {
        TRY(string_seek(r, string, index, &start));
        if ((end = start) == string_end(string))
            return ORTHIC_OK;
        next_code_point(&end, string_end(string));
    } else {
        end = string_end(string);
        if (index < -1)
            TRY(string_seek(r, string, index + 1, &end));
        if ((start = end) == string.text)
            return ORTHIC_OK;
        previous_code_point(string.text, &start);
    }
    *found = string_between(start, end);
    found->is_markup = string.is_markup;
    return ORTHIC_OK;
}

orthic_status get_item(runtime *r, value v, value key, value *found) {
    *found = (value){.kind = VALUE_UNDEFINED};
    if (v.kind == VALUE_DICT && key.kind != VALUE_LIST && key.kind != VALUE_DICT) {
        const value *member;
        TRY(dict_find(r, v.dict, key, &member));
        if (member) {
            *found = *member;
            return ORTHIC_OK;
        }
    }
    if (key.kind == VALUE_STRING)
        return python_attribute(r, v, key, found);
    if (v.kind == VALUE_UNDEFINED)
        return WRONG_TYPE(r, "a lookup", v);
    if (v.kind == VALUE_STRING && is_integer(key))
        return character_at(r, v, key.integer, found);
    if ((is_array(v) || v.kind == VALUE_RANGE) && is_integer(key) && key.integer < v.count &&
        key.integer >= -v.count)
        *found = item_at(v, key.integer < 0 ? key.integer + v.count : key.integer);
    return ORTHIC_OK;
}
