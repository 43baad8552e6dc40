/* manifest.json: the files that a checkpoint was written with, and their checksums. */
#pragma once

#include "base/error.h"

/* Call it before writing state.json, which is rewritten later and has a checksum of its own. */
orthic_status manifest_write(const char *folder, orthic_error *error);

/* Whether the checkpoint holds nothing but Orthic's own files, as they were written. */
orthic_status manifest_check(const char *folder, bool *is_untouched, orthic_error *error);
