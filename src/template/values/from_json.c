#include "template/values/from_json.h"

#include "template/values/dictionary.h"

static orthic_status from_array(runtime *r, const json_t *array, input_size *size, value *made) {
    const int64_t count = (int64_t)json_array_size(array);
    value *items;
    TRY(runtime_allocate(r, count, sizeof *items, &items));
    for (int64_t i = 0; i < count; i++)
        TRY(value_from_json(r, json_array_get(array, (size_t)i), size, &items[i]));
    size->longest_list = max_i64(size->longest_list, count);
    *made = list_value(items, count);
    return ORTHIC_OK;
}

static orthic_status from_object(runtime *r, const json_t *object, input_size *size, value *made) {
    const char *name;
    json_t *member;
    TRY(dict_create(r, (int64_t)json_object_size(object), made));
    json_object_foreach ((json_t *)object, name, member) {
        const value key = text_value(name);
        value item;
        size->string_bytes += key.count;
        TRY(value_from_json(r, member, size, &item));
        TRY(dict_set(r, made->dict, key, item));
    }
    return ORTHIC_OK;
}

orthic_status value_from_json(runtime *r, const json_t *json, input_size *size, value *made) {
    TRY(descend(r));
    size->values++;
    switch (json_typeof(json)) {
    case JSON_OBJECT: TRY(from_object(r, json, size, made)); break;
    case JSON_ARRAY: TRY(from_array(r, json, size, made)); break;
    case JSON_STRING:
        *made = string_value(json_string_value(json), (int64_t)json_string_length(json));
        size->string_bytes += made->count;
        break;
    case JSON_INTEGER: *made = int_value(json_integer_value(json)); break;
    case JSON_REAL: *made = (value){.kind = VALUE_FLOAT, .real = json_real_value(json)}; break;
    case JSON_NULL: *made = (value){.kind = VALUE_NONE}; break;
    default: *made = bool_value(json_is_true(json));
    }
    r->levels--;
    return ORTHIC_OK;
}
