#include "data/rows/table_columns.h"

#include <string.h>

#include "data/rows/row_forms.h"

const char *column_of_field(const json_t *columns, const char *field) {
    const size_t length = strcspn(field, ".");
    const char *name, *start = NULL;
    json_t *value;
    json_object_foreach ((json_t *)columns, name, value) {
        if (strcmp(name, field) == 0)
            return name;
        if (strlen(name) == length && strncmp(name, field, length) == 0)
            start = name;
    }
    return start;
}

orthic_status table_check_columns(const char *path, const field_list *fields, const json_t *columns,
                                  const char *hint, orthic_error *error) {
    if (fields->purpose == FIELDS_OF_FORMS && form_of_row(columns) == FORM_NONE) {
        error_set(error, ORTHIC_BAD_DATA, "%s " NO_KNOWN_FORM " to two of its columns:", path);
        return error_suffix(error, list_keys(columns, error), "%s", hint);
    }
    bool has_prompt = false;
    for (int i = 0; i < fields->key_count; i++)
        has_prompt |= column_of_field(columns, fields->names[i]) != NULL;
    if (fields->purpose == FIELDS_OF_PROMPTS && !has_prompt) {
        error_set(error, ORTHIC_BAD_DATA, "%s " NO_KNOWN_PROMPT " to one of its columns:", path);
        return error_suffix(error, list_keys(columns, error), "%s", hint);
    }
    for (int i = 0; needs_all_keys(fields) && i < fields->key_count; i++) {
        if (column_of_field(columns, fields->names[i]))
            continue;
        const bool is_text = fields->purpose == FIELDS_OF_TEXT;
        error_set(error, ORTHIC_BAD_DATA,
                  "%s has no column '%.200s'; set %s to one of its columns:", path,
                  fields->names[i], is_text ? "text_field" : named_field_key(i));
        error_suffix(error, list_keys(columns, error), "%s", hint);
        return is_text ? suggest_conversations(columns, error) : ORTHIC_BAD_DATA;
    }
    return ORTHIC_OK;
}
