/* Decides which files of a folder are data, and for what. */
#pragma once

#include "data/data_files.h"

typedef enum {
    FOR_TRAINING,       /* and the validation split is held out */
    FOR_TRAINING_ALONE, /* since other data is held out */
    FOR_EVALUATION,     /* the validation split, or else the test split, or else all */
} data_purpose;

/* Finds the files and sets the use of each. Refuses a folder in which none is left. Free the list
 * after a failure too. */
orthic_status data_files_select(const char *path, const char *own_folder, const text_rules *rules,
                                data_purpose purpose, data_files *list, orthic_error *error);

/* The same, but refuses token shards. */
orthic_status data_files_select_text(const char *path, const char *out, const text_rules *rules,
                                     data_purpose purpose, data_files *list, orthic_error *error);

/* For a file that is passed over. */
const char *skip_reason(file_use use);
