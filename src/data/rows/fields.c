#include "data/rows/fields.h"

#include <stdlib.h>
#include <string.h>

enum { LISTED_FIELDS = 20 };

static const json_t *part_of_value(const json_t *value, const char *name, size_t length) {
    char key[256];
    if (length == 0 || length >= sizeof key)
        return NULL;
    snprintf(key, sizeof key, "%.*s", (int)length, name);
    return json_is_array(value) && strspn(key, "0123456789") == length
               ? json_array_get(value, strtoul(key, NULL, 10))
               : json_object_get(value, key);
}

const json_t *row_field(const json_t *row, const char *field) {
    const json_t *whole = json_object_get(row, field);
    if (whole)
        return whole;
    const size_t length = strcspn(field, ".");
    const json_t *part = part_of_value(row, field, length);
    return part && field[length] && !json_is_null(part) ? row_field(part, field + length + 1)
                                                        : part;
}

void list_field(orthic_error *message, int64_t index, const char *name) {
    if (index <= LISTED_FIELDS)
        error_suffix(message, ORTHIC_BAD_DATA, index < LISTED_FIELDS ? " '%.60s'" : " ...", name);
}

orthic_status list_keys(const json_t *object, orthic_error *message) {
    int64_t listed = 0;
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)object, key, member)
        list_field(message, listed++, key);
    return ORTHIC_BAD_DATA;
}

/* Goes through the first element of each list. */
static void list_paths(const json_t *value, const char *path, int64_t *listed,
                       orthic_error *error) {
    char inner[80];
    const bool has_room = strlen(path) + 2 < sizeof inner;
    if (has_room && json_array_size(value) > 0) {
        snprintf(inner, sizeof inner, "%s.0", path);
        list_paths(json_array_get(value, 0), inner, listed, error);
    } else if (has_room && json_object_size(value) > 0) {
        const char *key;
        json_t *member;
        json_object_foreach ((json_t *)value, key, member) {
            snprintf(inner, sizeof inner, "%s%s%s", path, *path ? "." : "", key);
            list_paths(member, inner, listed, error);
        }
    } else if (*path) {
        list_field(error, (*listed)++, path);
    }
}

orthic_status list_fields(const json_t *value, const char *path, orthic_error *message) {
    list_paths(value, path, &(int64_t){0}, message);
    return ORTHIC_BAD_DATA;
}

orthic_status row_text(const json_t *row, const char *field, const char **text, int64_t *count,
                       orthic_error *error) {
    if (!json_is_object(row))
        return FAIL(error, ORTHIC_BAD_DATA, "it must be an object, as in {\"%s\": \"...\"}", field);
    const json_t *found = row_field(row, field);
    *text = json_is_null(found) ? "" : json_string_value(found);
    *count = (int64_t)json_string_length(found);
    if (*text)
        return ORTHIC_OK;
    if (found)
        error_set(error, ORTHIC_BAD_DATA, "'%s' is %s; it must be a string", field,
                  json_describe(found).text);
    else
        error_set(error, ORTHIC_BAD_DATA,
                  "it has no '%s'; set text_field to one of its keys:", field);
    if (json_object_size(found) > 0 || json_array_size(found) > 0) {
        error_suffix(error, ORTHIC_BAD_DATA, ", so set text_field to a part:");
        list_fields(found, field, error);
    } else if (!found) {
        list_fields(row, "", error);
    }
    return ORTHIC_BAD_DATA;
}
