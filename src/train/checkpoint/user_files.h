/* Keeps the files that Orthic did not write, or that were changed since, from being overwritten. */
#pragma once

#include "files/files.h"
#include "orthic/train.h"

/* Renames a file or a folder to kept-NAME, or kept-2-NAME and so on, and tells the user. */
orthic_status user_file_set_aside(const char *path, const orthic_callbacks *callbacks,
                                  orthic_error *error);

/* Has `write` fill STAGING_FOLDER, and moves its files into `folder`. A different file that has
 * one of their names is set aside first. */
typedef orthic_status folder_writer(const char *folder, const void *argument, orthic_error *error);
orthic_status user_files_write_beside(const char *folder, folder_writer *write,
                                      const void *argument, const orthic_callbacks *callbacks,
                                      orthic_error *error);

/* Completes that for a run that was killed after it had staged its state, and removes what any
 * other left. The caller holds the run's lock. */
orthic_status user_files_finish_moving(const char *run, const orthic_callbacks *callbacks,
                                       orthic_error *error);

/* Before a run rewrites its metrics: keeps a copy if they have lines of the user's. */
orthic_status user_files_keep_metrics(const char *run, const orthic_callbacks *callbacks,
                                      orthic_error *error);
