/* A row's fields by their names, and the messages for one that is not there. */
#pragma once

#include "files/document.h"

/* A key of the row, or else a path through objects and lists, as in answers.text.0. A null on the
 * way is the result. NULL if there is no such field. */
const json_t *row_field(const json_t *row, const char *field);

/* The string in that field; null is an empty one. Anything else is ORTHIC_BAD_DATA. */
orthic_status row_text(const json_t *row, const char *field, const char **text, int64_t *count,
                       orthic_error *error);

/* Starts the message for a table without the field. Its columns are to be listed after it. */
void refuse_column(const char *path, const char *field, orthic_error *error);
/* Appends a name, if it is among the first few. */
void list_field(orthic_error *message, int64_t index, const char *name);
