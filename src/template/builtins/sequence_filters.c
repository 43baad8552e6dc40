#include "template/builtins/sequence_filters.h"

#include "template/operators/access.h"
#include "template/operators/arithmetic.h"
#include "template/operators/comparison.h"
#include "template/operators/sequences.h"
#include "template/text/printing.h"
#include "template/text/strings.h"
#include "template/values/dictionary.h"
#include "template/values/numbers.h"

static const value none = {.kind = VALUE_NONE};

/* Cuts the next key from the start of `path`, whose text becomes NULL after the last. */
static orthic_status next_key(runtime *r, value *path, value *key) {
    const char *dot = memchr(path->text, '.', (size_t)path->count);
    bool is_index = true;
    *key = string_between(path->text, dot ? dot : string_end(*path));
    *path = dot ? string_between(dot + 1, string_end(*path)) : (value){0};
    TRY(spend_on_bytes(r, key->count));
    for (int64_t i = 0; i < key->count && is_index; i++) {
        if (key->text[i] & 0x80) /* Python takes other scripts' digits too */
            return REFUSE(r, "the attribute '%.*s' in a filter", SHOWN(*key));
        is_index = is_digit(key->text[i]);
    }
    return is_index && key->count > 0 ? number_parse(r, *key, key) : ORTHIC_OK;
}

orthic_status follow_attribute(runtime *r, value item, value attribute, value fallback,
                               value *found) {
    *found = item;
    for (bool has_more = attribute.kind != VALUE_NONE; has_more;) {
        value key = attribute;
        if (attribute.kind == VALUE_STRING)
            TRY(next_key(r, &attribute, &key));
        has_more = attribute.kind == VALUE_STRING;
        if (found->kind == VALUE_NAMESPACE) /* jinja2 may look only after it has changed */
            return REFUSE(r, "a namespace's attribute in a filter");
        TRY(get_item(r, *found, key, found));
        found->is_fresh = false;
        if (found->kind == VALUE_UNDEFINED && fallback.kind != VALUE_NONE)
            *found = fallback;
    }
    return ORTHIC_OK;
}

static orthic_status keys_of(runtime *r, value list, value attribute, bool keeps_case,
                             value **keys) {
    TRY(runtime_allocate(r, list.count, sizeof **keys, keys));
    for (int64_t i = 0; i < list.count; i++) {
        value *key = *keys + i;
        TRY(follow_attribute(r, list.items[i], attribute, none, key));
        if (key->kind == VALUE_STRING && !keeps_case)
            TRY(string_change_case(r, *key, ALL_LOWER, key));
    }
    return ORTHIC_OK;
}

static orthic_status length(runtime *r, const invocation *call, value *made) {
    *made = int_value(0);
    return value_length(r, call->self, &made->integer);
}

static orthic_status to_list(runtime *r, const invocation *call, value *made) {
    value *items;
    TRY(value_items(r, call->self, made));
    if (made->kind == VALUE_RANGE)
        return copy_items(r, *made, &items, made);
    *made = list_value(made->items, made->count);
    return ORTHIC_OK;
}

static orthic_status end_item(runtime *r, const invocation *call, value *made) {
    const value index = int_value(call->called->variant);
    if (call->self.kind == VALUE_STRING && !call->self.is_markup)
        return get_item(r, call->self, index, made);
    if (call->self.kind == VALUE_GENERATOR && index.integer < 0)
        return WRONG_TYPE(r, "last", call->self);
    TRY(value_items(r, call->self, made));
    return get_item(r, *made, index, made);
}

static orthic_status reverse(runtime *r, const invocation *call, value *made) {
    const value backwards[3] = {none, none, int_value(-1)};
    if (call->self.kind == VALUE_STRING)
        return value_slice(r, call->self, backwards, made);
    TRY(to_list(r, call, made));
    TRY(value_slice(r, *made, backwards, made));
    return call->self.kind == VALUE_GENERATOR ? ORTHIC_OK : generator_over(r, *made, made);
}

static orthic_status join(runtime *r, const invocation *call, value *made) {
    value items, separator, item;
    TRY(value_as_string(r, given_or(call, 0, text_value("")), &separator));
    TRY(value_items(r, call->self, &items));
    const int64_t start = r->text->count;
    for (int64_t i = 0; i < items.count; i++) {
        TRY(output_bytes(r, separator.text, i > 0 ? separator.count : 0));
        TRY(follow_attribute(r, item_at(items, i), given_or_none(call, 1), none, &item));
        TRY(write_value(r, item));
    }
    return take_written(r, start, made);
}

static orthic_status pairs(runtime *r, const invocation *call, value *made) {
    value view = call->self;
    if (view.kind == VALUE_DICT)
        view.kind = VALUE_ITEMS;
    else if (view.kind != VALUE_UNDEFINED)
        return WRONG_TYPE(r, "items", view);
    TRY(value_items(r, view, made));
    return generator_over(r, *made, made);
}

static orthic_status dictsort(runtime *r, const invocation *call, value *made) {
    const value by = given_or(call, 1, text_value("key"));
    value *items, *keys;
    int64_t is_reversed = 0;
    if (call->self.kind != VALUE_DICT)
        return WRONG_TYPE(r, "dictsort", call->self);
    if (by.kind != VALUE_STRING || !(is_word(by, "key") || is_word(by, "value")))
        return FAULT(r, "dictsort sorts by 'key' or by 'value'");
    TRY(given_integer(r, call, 2, &is_reversed));
    TRY(copy_items(r, (value){.kind = VALUE_ITEMS, .dict = call->self.dict}, &items, made));
    TRY(keys_of(r, *made, int_value(is_word(by, "value")), given_true(call, 0), &keys));
    return sort_by_keys(r, items, keys, made->count, is_reversed);
}

static orthic_status sort(runtime *r, const invocation *call, value *made) {
    const value attribute = given_or_none(call, 2);
    value *items, *keys, *wrapped;
    int64_t is_reversed = 0;
    if (attribute.kind == VALUE_STRING && memchr(attribute.text, ',', (size_t)attribute.count))
        return REFUSE(r, "sorting by several attributes");
    TRY(spend_on_bytes(r, attribute.count));
    TRY(given_integer(r, call, 0, &is_reversed));
    TRY(copy_items(r, call->self, &items, made));
    TRY(keys_of(r, *made, attribute, given_true(call, 1), &keys));
    /* jinja2 compares lists of keys, in which equal keys need have no order. */
    TRY(runtime_allocate(r, made->count, sizeof *wrapped, &wrapped));
    for (int64_t i = 0; i < made->count; i++)
        wrapped[i] = list_value(&keys[i], 1);
    return sort_by_keys(r, items, wrapped, made->count, is_reversed);
}

static orthic_status unique(runtime *r, const invocation *call, value *made) {
    value *items, *keys, list, seen;
    TRY(copy_items(r, call->self, &items, &list));
    TRY(keys_of(r, list, given_or_none(call, 1), given_true(call, 0), &keys));
    TRY(dict_create(r, list.count, &seen));
    for (int64_t i = 0; i < list.count; i++) {
        const int64_t kept = seen.dict->count;
        TRY(dict_set(r, seen.dict, keys[i], none));
        items[kept] = items[i];
    }
    return generator_over(r, list_value(items, seen.dict->count), made);
}

static orthic_status extreme(runtime *r, const invocation *call, value *made) {
    value *items, *keys, list;
    int64_t best = 0;
    TRY(copy_items(r, call->self, &items, &list));
    TRY(keys_of(r, list, given_or_none(call, 1), given_true(call, 0), &keys));
    for (int64_t i = 1; i < list.count; i++) {
        bool is_better;
        TRY(compare(r, (comparison)call->called->variant, keys[i], keys[best], &is_better));
        best = is_better ? i : best;
    }
    *made = list.count > 0 ? items[best] : (value){.kind = VALUE_UNDEFINED};
    return ORTHIC_OK;
}

static orthic_status sum(runtime *r, const invocation *call, value *made) {
    value items, item;
    *made = given_or(call, 1, int_value(0));
    if (made->kind == VALUE_STRING)
        return WRONG_TYPE(r, "sum", *made);
    TRY(value_items(r, call->self, &items));
    TRY(spend(r, items.count));
    for (int64_t i = 0; i < items.count; i++) {
        TRY(follow_attribute(r, item_at(items, i), given_or_none(call, 0), none, &item));
        TRY(operate(r, ADD, *made, item, made));
    }
    /* Its rounding changed in Python 3.12. */
    return made->kind == VALUE_FLOAT ? REFUSE(r, "a sum of floats") : ORTHIC_OK;
}

const builtin sequence_filters[] = {
    {"length", length},
    {"count", length},
    {"list", to_list},
    {"first", end_item, 0},
    {"last", end_item, -1},
    {"reverse", reverse},
    {"join", join, 0, 0, {"d", "attribute"}},
    {"items", pairs},
    {"dictsort", dictsort, 0, 0, {"case_sensitive", "by", "reverse"}},
    {"sort", sort, 0, 0, {"reverse", "case_sensitive", "attribute"}},
    {"unique", unique, 0, 0, {"case_sensitive", "attribute"}},
    {"min", extreme, LESS, 0, {"case_sensitive", "attribute"}},
    {"max", extreme, GREATER, 0, {"case_sensitive", "attribute"}},
    {"sum", sum, 0, 0, {"attribute", "start"}},
    {0},
};
