/* From the path that a user gives for a model to the folder that holds it. */
#pragma once

#include "files/files.h"

/* `path` is a model's folder, a file in it, or a run: if that is unfinished, its newest checkpoint.
 */
orthic_status model_folder_find(const char *path, path_text *folder, orthic_error *error);
