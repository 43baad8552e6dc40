#include "template/operators/comparison.h"

#include "template/operators/sequences.h"
#include "template/text/strings.h"
#include "template/values/dictionary.h"
#include "template/values/numbers.h"

static orthic_status equal(runtime *r, value a, value b, bool *holds);

/* The position of the first items that differ, or the shorter length. */
static orthic_status first_difference(runtime *r, value a, value b, int64_t *at) {
    bool is_same = true;
    TRY(descend(r));
    for (*at = 0; is_same && *at < min_i64(a.count, b.count); *at += is_same)
        TRY(equal(r, item_at(a, *at), item_at(b, *at), &is_same));
    r->levels--;
    return ORTHIC_OK;
}

static orthic_status equal_dicts(runtime *r, const dictionary *a, const dictionary *b,
                                 bool *holds) {
    TRY(descend(r));
    *holds = a->count == b->count;
    for (int64_t i = 0; *holds && i < a->count; i++) {
        const value *other;
        TRY(dict_find(r, b, a->keys[i], &other));
        *holds = other != NULL;
        if (other)
            TRY(equal(r, a->values[i], *other, holds));
    }
    r->levels--;
    return ORTHIC_OK;
}

static orthic_status equal(runtime *r, value a, value b, bool *holds) {
    int64_t at;
    int order;
    TRY(spend(r, 1));
    if (is_number(a) && is_number(b)) {
        TRY(number_order(r, a, b, &order));
        *holds = order == 0;
        return ORTHIC_OK;
    }
    *holds = a.kind == b.kind;
    if (!*holds && !(is_view(a) && is_view(b)))
        return ORTHIC_OK;
    switch (a.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE: return ORTHIC_OK;
    case VALUE_STRING:
        *holds = same_string(a, b);
        return spend_on_bytes(r, a.count == b.count ? a.count : 0);
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_RANGE:
        if ((*holds = a.count == b.count)) {
            TRY(first_difference(r, a, b, &at));
            *holds = at == a.count;
        }
        return ORTHIC_OK;
    case VALUE_DICT: return equal_dicts(r, a.dict, b.dict, holds);
    case VALUE_NAMESPACE: *holds = a.dict == b.dict; return ORTHIC_OK;
    default: return REFUSE(r, "comparing %s", type_name(a));
    }
}

static orthic_status order_of(runtime *r, value a, value b, int *order) {
    while (is_array(a) && a.kind == b.kind) {
        int64_t at;
        TRY(first_difference(r, a, b, &at));
        if (at == min_i64(a.count, b.count))
            a = int_value(a.count), b = int_value(b.count);
        else
            a = a.items[at], b = b.items[at];
    }
    if (is_number(a) && is_number(b))
        return number_order(r, a, b, order);
    if (is_view(a) && is_view(b))
        return REFUSE(r, "comparing %s", type_name(a));
    if (a.kind != VALUE_STRING || b.kind != VALUE_STRING)
        return FAULT(r, "%s and %s have no order", type_name(a), type_name(b));
    const int64_t common = min_i64(a.count, b.count);
    *order = memcmp(a.text, b.text, (size_t)common); /* UTF-8 sorts as its code points do */
    if (*order == 0)
        *order = (a.count > b.count) - (a.count < b.count);
    return spend_on_bytes(r, common);
}

static orthic_status contains(runtime *r, value whole, value part, bool *holds) {
    if (whole.kind == VALUE_STRING) {
        const char *found;
        if (part.kind != VALUE_STRING)
            return WRONG_TYPE(r, "a search in a string", part);
        TRY(string_find(r, whole, part, false, &found));
        *holds = found != NULL;
        return ORTHIC_OK;
    }
    if (whole.kind == VALUE_DICT || whole.kind == VALUE_KEYS) {
        const value *found;
        TRY(dict_find(r, whole.dict, part, &found));
        *holds = found != NULL;
        return ORTHIC_OK;
    }
    if (whole.kind == VALUE_ITEMS)
        return REFUSE(r, "a search in %s", type_name(whole));
    TRY(value_items(r, whole, &whole));
    *holds = false;
    for (int64_t i = 0; i < whole.count && !*holds; i++)
        TRY(equal(r, item_at(whole, i), part, holds));
    return ORTHIC_OK;
}

orthic_status compare(runtime *r, comparison how, value a, value b, bool *holds) {
    int order;
    if (how == EQUAL || how == UNEQUAL || how == IN || how == NOT_IN) {
        TRY(how == IN || how == NOT_IN ? contains(r, b, a, holds) : equal(r, a, b, holds));
        *holds ^= how == UNEQUAL || how == NOT_IN;
        return ORTHIC_OK;
    }
    TRY(order_of(r, a, b, &order));
    *holds = order < 0   ? how == LESS || how == AT_MOST
             : order > 0 ? how == GREATER || how == AT_LEAST
                         : how == AT_MOST || how == AT_LEAST;
    return spend(r, 1);
}

/* Merges neighbouring runs of `width` positions. */
static orthic_status merge_runs(runtime *r, const value *keys, const int64_t *from, int64_t *to,
                                int64_t count, int64_t width, bool reverse) {
    for (int64_t start = 0; start < count; start += 2 * width) {
        const int64_t middle = min_i64(start + width, count), end = min_i64(middle + width, count);
        for (int64_t left = start, right = middle, at = start; at < end; at++) {
            bool takes_right = left == middle;
            if (left < middle && right < end)
                TRY(compare(r, reverse ? GREATER : LESS, keys[from[right]], keys[from[left]],
                            &takes_right));
            to[at] = from[takes_right ? right++ : left++];
        }
    }
    return ORTHIC_OK;
}

orthic_status sort_by_keys(runtime *r, value *items, const value *keys, int64_t count,
                           bool reverse) {
    int64_t *from, *to;
    value *unsorted;
    TRY(runtime_allocate(r, count, sizeof *from, &from));
    TRY(runtime_allocate(r, count, sizeof *to, &to));
    TRY(runtime_allocate(r, count, sizeof *unsorted, &unsorted));
    for (int64_t i = 0; i < count; i++)
        from[i] = i, unsorted[i] = items[i];
    for (int64_t width = 1; width < count; width *= 2) {
        int64_t *merged = to;
        TRY(merge_runs(r, keys, from, merged, count, width, reverse));
        to = from, from = merged;
    }
    for (int64_t i = 0; i < count; i++)
        items[i] = unsorted[from[i]];
    return ORTHIC_OK;
}
