#include "template/operators/sequences.h"

#include "template/text/strings.h"

/* The unused end of a buffer that `+` made. The value that ends at `start` may be appended to in
 * place, since other values in the same buffer do not reach that far. */
typedef struct spare_room {
    char *start, *end;
} spare_room;

static orthic_status characters_of(runtime *r, value string, value *list) {
    value *items;
    const char *at = string.text, *end = string_end(string);
    const int64_t count = code_point_count(string.text, string.count);
    if (string.is_markup)
        return REFUSE(r, "going through %s", type_name(string));
    TRY(spend(r, string.count));
    TRY(runtime_allocate(r, count, sizeof *items, &items));
    for (*list = list_value(items, 0); list->count < count && at < end;) {
        const char *start = at;
        next_code_point(&at, end);
        items[list->count++] = string_between(start, at);
    }
    return ORTHIC_OK;
}

static orthic_status pairs_of(runtime *r, const dictionary *dict, value *list) {
    value *items;
    TRY(spend(r, dict->count));
    TRY(runtime_allocate(r, dict->count, 3 * sizeof *items, &items));
    for (int64_t i = 0; i < dict->count; i++) {
        value *pair = items + dict->count + 2 * i;
        pair[0] = dict->keys[i], pair[1] = dict->values[i];
        items[i] = (value){.kind = VALUE_TUPLE, .count = 2, .items = pair};
    }
    *list = list_value(items, dict->count);
    return ORTHIC_OK;
}

orthic_status value_items(runtime *r, value v, value *sequence) {
    static const value nothing;
    switch (v.kind) {
    case VALUE_UNDEFINED: *sequence = list_value(&nothing, 0); return ORTHIC_OK;
    case VALUE_STRING: return characters_of(r, v, sequence);
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_RANGE: *sequence = v; return ORTHIC_OK;
    case VALUE_DICT:
    case VALUE_KEYS: *sequence = list_value(v.dict->keys, v.dict->count); return ORTHIC_OK;
    case VALUE_VALUES: *sequence = list_value(v.dict->values, v.dict->count); return ORTHIC_OK;
    case VALUE_ITEMS: return pairs_of(r, v.dict, sequence);
    case VALUE_GENERATOR:
        if (v.generator->is_used)
            return REFUSE(r, "a second pass over a generator");
        v.generator->is_used = true;
        *sequence = v.generator->items;
        return ORTHIC_OK;
    default: return FAULT(r, "%s is not iterable", type_name(v));
    }
}

orthic_status copy_items(runtime *r, value v, value **items, value *list) {
    TRY(value_items(r, v, &v));
    TRY(spend(r, v.count));
    TRY(runtime_allocate(r, v.count, sizeof **items, items));
    for (int64_t i = 0; i < v.count; i++)
        (*items)[i] = item_at(v, i);
    *list = list_value(*items, v.count);
    return ORTHIC_OK;
}

orthic_status generator_over(runtime *r, value list, value *made) {
    *made = (value){.kind = VALUE_GENERATOR};
    TRY(runtime_allocate(r, 1, sizeof(generator), &made->generator));
    *made->generator = (generator){.items = list};
    return ORTHIC_OK;
}

orthic_status value_length(runtime *r, value v, int64_t *length) {
    if (v.kind == VALUE_STRING) {
        *length = code_point_count(v.text, v.count);
        return spend_on_bytes(r, v.count);
    }
    if (v.kind == VALUE_DICT || is_view(v))
        *length = v.dict->count;
    else if (is_array(v) || v.kind == VALUE_RANGE)
        *length = v.count;
    else if (v.kind == VALUE_UNDEFINED)
        *length = 0;
    else
        return FAULT(r, "%s has no length", type_name(v));
    return ORTHIC_OK;
}

static int64_t clamp_bound(value bound, int64_t count, int64_t step, int64_t absent) {
    if (bound.kind == VALUE_NONE)
        return absent;
    const int64_t at = bound.integer < 0 ? bound.integer + count : bound.integer;
    return step > 0 ? max_i64(0, min_i64(at, count)) : max_i64(-1, min_i64(at, count - 1));
}

static orthic_status slice_array(runtime *r, value v, const value bounds[3], int64_t step,
                                 value *made) {
    const int64_t start = clamp_bound(bounds[0], v.count, step, step > 0 ? 0 : v.count - 1),
                  stop = clamp_bound(bounds[1], v.count, step, step > 0 ? v.count : -1),
                  span = max_i64(0, step > 0 ? stop - start : start - stop);
    value *items;
    *made = (value){.kind = v.kind, .count = ceil_div(span, step > 0 ? step : -step)};
    if (step == 1) {
        made->items = v.items + start;
        return ORTHIC_OK;
    }
    TRY(spend(r, made->count));
    TRY(runtime_allocate(r, made->count, sizeof *items, &items));
    for (int64_t i = 0; i < made->count; i++)
        items[i] = v.items[start + i * step];
    made->items = items;
    return ORTHIC_OK;
}

static orthic_status slice_string(runtime *r, value v, const value bounds[3], int64_t step,
                                  value *made) {
    if (step != 1) {
        const int64_t start = r->text->count;
        TRY(characters_of(r, v, &v));
        TRY(slice_array(r, v, bounds, step, &v));
        for (int64_t i = 0; i < v.count; i++)
            TRY(output_bytes(r, v.items[i].text, v.items[i].count));
        return take_written(r, start, made);
    }
    const char *ends[2] = {v.text, string_end(v)};
    for (int i = 0; i < 2; i++)
        if (bounds[i].kind != VALUE_NONE)
            TRY(string_seek(r, v, bounds[i].integer, &ends[i]));
    *made = string_value(ends[0], max_i64(0, ends[1] - ends[0]));
    made->is_markup = v.is_markup;
    return ORTHIC_OK;
}

orthic_status value_slice(runtime *r, value v, const value bounds[3], value *made) {
    if (v.kind == VALUE_RANGE)
        return REFUSE(r, "a slice of a range");
    if (v.kind != VALUE_STRING && !is_array(v))
        return WRONG_TYPE(r, "a slice", v);
    for (int i = 0; i < 3; i++)
        if (bounds[i].kind != VALUE_NONE && !is_integer(bounds[i]))
            return WRONG_TYPE(r, "a slice's bound", bounds[i]);
    const int64_t step = bounds[2].kind == VALUE_NONE ? 1 : max_i64(bounds[2].integer, -INT64_MAX);
    if (step == 0)
        return FAULT(r, "a slice's step cannot be zero");
    return is_array(v) ? slice_array(r, v, bounds, step, made)
                       : slice_string(r, v, bounds, step, made);
}

static int64_t bytes_of(value v) { return v.count * (is_array(v) ? (int64_t)sizeof(value) : 1); }
static const char *data_of(value v) { return is_array(v) ? (const char *)v.items : v.text; }

static value with_data(value_kind kind, const void *data, int64_t count) {
    return kind == VALUE_STRING ? string_value(data, count)
                                : (value){.kind = kind, .count = count, .items = data};
}

orthic_status concatenate(runtime *r, value a, value b, value *made) {
    const int64_t first = bytes_of(a), second = bytes_of(b);
    const char *data = data_of(a);
    spare_room *spare = a.spare;
    if (first == 0 || second == 0) {
        *made = first ? a : b;
        made->is_markup = false;
        return ORTHIC_OK;
    }
    const bool is_last = spare && spare->start == data + first;
    if (!is_last || second > spare->end - spare->start) {
        const int64_t capacity = first + second + (is_last ? first / 2 : 0) + 32;
        TRY(spend_on_bytes(r, first));
        TRY(runtime_allocate(r, (int64_t)sizeof *spare + capacity, 1, &spare));
        char *buffer = (char *)(spare + 1);
        *spare = (spare_room){.start = buffer + first, .end = buffer + capacity};
        data = memcpy(buffer, data, (size_t)first);
    }
    memcpy(spare->start, data_of(b), (size_t)second);
    spare->start += second;
    *made = with_data(a.kind, data, a.count + b.count);
    made->spare = spare;
    return spend_on_bytes(r, second);
}

orthic_status repeat(runtime *r, value v, int64_t times, value *made) {
    const int64_t bytes = bytes_of(v);
    char *data;
    times = bytes > 0 ? max_i64(times, 0) : 0;
    TRY(runtime_allocate(r, times, bytes, &data));
    TRY(spend_on_bytes(r, times * bytes));
    for (int64_t i = 0; i < times; i++)
        memcpy(data + i * bytes, data_of(v), (size_t)bytes);
    *made = with_data(v.kind, data, times * v.count);
    made->is_markup = v.is_markup;
    return ORTHIC_OK;
}
