/* Tells whether a file is what it was, or what another is. */
#pragma once

#include "files/files.h"

/* Stored checkpoints depend on its values. */
orthic_status file_checksum(const char *path, uint64_t *sum, orthic_error *error);

/* Only two regular files can be the same; a link or a missing file is not. */
orthic_status files_compare(const char *path, const char *other, bool *is_same,
                            orthic_error *error);
