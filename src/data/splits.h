/* The split that a file's path names, with the keywords of the Hugging Face Hub. */
#pragma once

#include "data/data_files.h"

/* Sets `split` for each file of a folder that is to be read. */
void splits_assign(data_files *list, const text_rules *rules);

/* After that: remarks on names that may have been meant otherwise. */
orthic_status splits_warn_of_doubts(data_files *list, orthic_error *error);
