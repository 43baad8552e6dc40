/* Whether a table has the columns that it is read for. */
#pragma once

#include "data/rows/fields.h"

/* `columns` is an object whose keys are the table's names. The message lists them, and `hint`
 * follows that. */
orthic_status table_check_columns(const char *path, const field_list *fields, const json_t *columns,
                                  const char *hint, orthic_error *error);

/* The key of `columns` that is called `field`, or else the one in which that path starts; or NULL.
 */
const char *column_of_field(const json_t *columns, const char *field);
