/* The names inside a run's folder. */
#pragma once

#include "files/files.h"

#define RUN_MARKER ".orthic-lock" /* marks a run's folder, which is never data */
#define STATE_FILE "state.json"
#define CHECKPOINTS_FOLDER "checkpoints"

enum { NO_STEP = -1 };

/* checkpoints/KIND-STEP, with the number of the copy from the second on. */
path_text checkpoint_entry_path(const char *run, const char *kind, int64_t step, int copy);
path_text checkpoint_path(const char *run, int64_t step);

/* The latest step below `limit` that has a checkpoint, or NO_STEP. */
orthic_status checkpoint_before(const char *run, int64_t limit, int64_t *step, orthic_error *error);
