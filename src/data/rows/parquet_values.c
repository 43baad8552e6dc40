#include "data/rows/parquet_values.h"

#include <inttypes.h>
#include <string.h>

#include "files/document.h"

enum { VALUE_BYTES = 32, IN_PLACE_BYTES = 12 };

static json_t *string_value(const duckdb_string *string, int64_t *room) {
    const char *bytes = string->length <= IN_PLACE_BYTES
                            ? (const char *)string + offsetof(duckdb_string, start)
                            : string->pointer;
    return (*room -= string->length) < 0 ? NULL : json_stringn_nocheck(bytes, string->length);
}

static json_t *list_value(const duckdb_api *api, duckdb_object *vector, duckdb_list_entry entry,
                          int64_t *room) {
    duckdb_object *elements = api->list_vector_get_child(vector);
    json_t *list = json_array();
    for (uint64_t i = 0; i < entry.length; i++)
        if (json_array_append_new(list, parquet_value(api, elements, entry.offset + i, room))) {
            json_decref(list);
            return NULL;
        }
    return list;
}

static json_t *struct_value(const duckdb_api *api, duckdb_object *vector, duckdb_object *type,
                            uint64_t row, int64_t *room) {
    json_t *object = json_object();
    for (uint64_t i = 0; object && i < api->struct_type_child_count(type); i++) {
        char *name = api->struct_type_child_name(type, i);
        json_t *member = parquet_value(api, api->struct_vector_get_child(vector, i), row, room);
        if (json_object_set_new_nocheck(object, name, member))
            json_decref(object), object = NULL;
        api->free(name);
    }
    return object;
}

/* Takes over the reference to the list of a map's entries. Other keys than strings leave it so. */
static json_t *map_value(json_t *entries) {
    if (!json_is_string(json_object_get(json_array_get(entries, 0), "key")))
        return entries;
    json_t *object = json_object();
    for (size_t i = 0; object && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (json_object_set_nocheck(object, json_string_value(json_object_get(entry, "key")),
                                    json_object_get(entry, "value")))
            json_decref(object), object = NULL;
    }
    json_decref(entries);
    return object;
}

static json_t *typed_value(const duckdb_api *api, duckdb_object *vector, duckdb_object *type,
                           uint64_t row, int64_t *room) {
    const void *data = api->vector_get_data(vector);
#define AT(element) ((const element *)data)[row]
    switch (api->get_type_id(type)) {
    case DUCKDB_BOOLEAN: return json_boolean(AT(uint8_t));
    case DUCKDB_INT8: return json_integer(AT(int8_t));
    case DUCKDB_INT16: return json_integer(AT(int16_t));
    case DUCKDB_INT32: return json_integer(AT(int32_t));
    case DUCKDB_INT64: return json_integer(AT(int64_t));
    case DUCKDB_UINT8: return json_integer(AT(uint8_t));
    case DUCKDB_UINT16: return json_integer(AT(uint16_t));
    case DUCKDB_UINT32: return json_integer(AT(uint32_t));
    case DUCKDB_UINT64:
        return AT(int64_t) >= 0 ? json_integer(AT(int64_t))
                                : json_sprintf("%" PRIu64, AT(uint64_t));
    case DUCKDB_FLOAT: return json_from_double(AT(float));
    case DUCKDB_DOUBLE: return json_from_double(AT(double));
    case DUCKDB_VARCHAR:
    case DUCKDB_BLOB: return string_value(&AT(duckdb_string), room);
    case DUCKDB_LIST: return list_value(api, vector, AT(duckdb_list_entry), room);
    case DUCKDB_MAP: return map_value(list_value(api, vector, AT(duckdb_list_entry), room));
    case DUCKDB_STRUCT: return struct_value(api, vector, type, row, room);
    }
    return json_object(); /* such as a date: no field takes it, and its neighbours stay readable */
}

json_t *parquet_value(const duckdb_api *api, duckdb_object *vector, uint64_t row, int64_t *room) {
    const uint64_t *validity = api->vector_get_validity(vector);
    if ((*room -= VALUE_BYTES) < 0)
        return NULL;
    if (validity && !(validity[row / 64] >> row % 64 & 1))
        return json_null();
    duckdb_object *type = api->vector_get_column_type(vector);
    json_t *value = typed_value(api, vector, type, row, room);
    api->destroy_logical_type(&type);
    return value;
}
