/* Tells the user what was read from a path, and what was not. */
#pragma once

#include "data/data_files.h"
#include "orthic/train.h"

/* After the files were read. A list that is not in use gives nothing. `text_field` is NULL for
 * conversations. */
void data_report(const orthic_callbacks *callbacks, const data_files *list, const char *text_field);
