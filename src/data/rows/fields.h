/* A row's fields by their names, and the messages for one that is not there. */
#pragma once

#include "files/document.h"

enum { MAX_FIELDS = 13 };

/* The fields that rows are read for. Of a table, only these columns are taken, unless it
 * `keeps_all`. */
typedef struct {
    enum { FIELDS_OF_TEXT, FIELDS_NAMED, FIELDS_OF_FORMS, FIELDS_OF_PROMPTS } purpose;
    const char *names[MAX_FIELDS];
    int count;
    int key_count; /* a row or a header is known by any of the first so many */
    bool keeps_all;
} field_list;

/* Otherwise one of the key fields will do. */
static inline bool needs_all_keys(const field_list *fields) {
    return fields->purpose == FIELDS_OF_TEXT || fields->purpose == FIELDS_NAMED;
}

/* A key of the row, or else a path through objects and lists, as in answers.text.0. A null on the
 * way is the result. NULL if there is no such field. */
const json_t *row_field(const json_t *row, const char *field);

/* The string in that field; null is an empty one. Anything else is ORTHIC_BAD_DATA. */
orthic_status row_text(const json_t *row, const char *field, const char **text, int64_t *count,
                       orthic_error *error);

/* Appends a name, if it is among the first few. */
void list_field(orthic_error *message, int64_t index, const char *name);
/* Both append to a message and return ORTHIC_BAD_DATA. The second lists the paths to the values
 * inside `value`, which lies at `path`. */
orthic_status list_keys(const json_t *object, orthic_error *message);
orthic_status list_fields(const json_t *value, const char *path, orthic_error *message);
