/* The folders under a run's checkpoints/. Each is created and removed atomically, by a rename. */
#pragma once

#include "files/files.h"
#include "formats/model_files.h"
#include "orthic/train.h"
#include "train/checkpoint/optimizer_files.h"
#include "train/checkpoint/run_state.h"

typedef struct {
    orthic_context *context;
    model_description *model;
    const model_description *exported;
    const parameter_table *parameters;
    sharded_state state;
} checkpoint_tensors;

/* All ranks call it, and the first writes. It also removes the checkpoints that the state's
 * settings do not keep. */
orthic_status checkpoint_save(const char *run, const run_state *state,
                              const checkpoint_tensors *tensors, const orthic_callbacks *callbacks,
                              orthic_error *error);
/* Archives stay, and so does a checkpoint with files of the user's. */
orthic_status checkpoints_remove_all(const char *run, const orthic_callbacks *callbacks,
                                     orthic_error *error);
orthic_status checkpoint_load(const char *folder, const checkpoint_tensors *tensors,
                              orthic_error *error);

/* Sets the newest checkpoint aside with the run's metrics, in a folder that is never removed, and
 * clears the way for going on from `step`. The other checkpoints after that step move there too. */
orthic_status checkpoint_archive(const char *run, const run_state *newest, int64_t step,
                                 const orthic_callbacks *callbacks, path_text *archive,
                                 orthic_error *error);
