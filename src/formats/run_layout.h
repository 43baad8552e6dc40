/* The names inside a run's folder. */
#pragma once

#include "files/document.h"

#define RUN_MARKER ".orthic-lock" /* marks a run's folder, which is never data */
#define STATE_FILE "state.json"
#define STATE_FORMAT "orthic-run"
#define CHECKPOINTS_FOLDER "checkpoints"
/* A result's files are written here, and then moved out one by one. A run's state is written last
 * and moved last, so while it is here the final model is whole, but not all in its place. */
#define STAGING_FOLDER ".orthic-partial"
#define STAGED_STATE_FILE STAGING_FOLDER "/" STATE_FILE

enum { NO_STEP = -1 };

/* How files become tokens. A run keeps the rules that it began with. */
enum { DATA_RULES_OF_0_1 = 1, DATA_RULES = 2 };
/* Those of a parsed state.json, or today's for NULL. */
int data_rules_of(const json_t *state);
/* That file of the model in `folder`, unchecked; NULL if it is of no run. */
orthic_status run_state_peek(const char *folder, json_t **state, orthic_error *error);

/* checkpoints/KIND-STEP, with the number of the copy from the second on. */
path_text checkpoint_entry_path(const char *run, const char *kind, int64_t step, int copy);
path_text checkpoint_path(const char *run, int64_t step);

/* The latest step below `limit` that has a checkpoint, or NO_STEP. */
orthic_status checkpoint_before(const char *run, int64_t limit, int64_t *step, orthic_error *error);
