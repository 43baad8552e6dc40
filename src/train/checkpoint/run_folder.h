/* Locks a run's folder, and finds out what is in it. */
#pragma once

#include "train/checkpoint/run_state.h"

typedef struct {
    const char *path;
    int lock; /* a file descriptor, or -1 */
    bool has_run, has_checkpoint, is_complete;
    run_state newest; /* if has_run */
} run_folder;

/* Before it is opened: completes a final save that was cut short. */
orthic_status run_folder_recover(const char *path, const orthic_callbacks *callbacks,
                                 orthic_error *error);

/* Creates nothing. If `hold`, locks a run that is there. Close the folder after a failure too. */
orthic_status run_folder_open(const char *path, bool hold, run_folder *folder, orthic_error *error);

/* Makes the folder exist, and locks it if opening did not. */
orthic_status run_folder_acquire(run_folder *folder, orthic_error *error);
void run_folder_close(run_folder *folder);

/* Appends advice on how to recover to the error of a checkpoint that cannot be read. */
orthic_status advise_on_checkpoint(const char *run, int64_t step, orthic_status status,
                                   orthic_error *error);
