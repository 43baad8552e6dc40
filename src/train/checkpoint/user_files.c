#include "train/checkpoint/user_files.h"

#include <sys/stat.h>

#include "files/file_sums.h"
#include "report/events.h"
#include "report/metrics.h"

#define TEMPORARY_FOLDER ".orthic-partial"

/* A broken link counts too. */
static bool is_taken(const char *path) { return lstat(path, &(struct stat){0}) == 0; }

static path_text unused_kept_path(const char *path) {
    char name[300];
    snprintf(name, sizeof name, "kept-%s", path_name(path));
    for (int copy = 2; is_taken(path_beside(path, name).text); copy++)
        snprintf(name, sizeof name, "kept-%d-%s", copy, path_name(path));
    return path_beside(path, name);
}

static orthic_status keep(const char *path, bool as_copy, const orthic_callbacks *callbacks,
                          orthic_error *error) {
    const path_text kept = unused_kept_path(path);
    TRY(as_copy ? file_copy(path, kept.text, error) : path_rename(path, kept.text, error));
    notice(callbacks, "%s is not as Orthic wrote it, so it is kept as %s", path,
           path_name(kept.text));
    return ORTHIC_OK;
}

orthic_status user_file_set_aside(const char *path, const orthic_callbacks *callbacks,
                                  orthic_error *error) {
    return keep(path, false, callbacks, error);
}

typedef struct {
    const char *folder;
    const orthic_callbacks *callbacks;
} destination;

static orthic_status move_in(const char *from, const char *name, void *argument,
                             orthic_error *error) {
    const destination *to = argument;
    const path_text written = path_join(from, name), path = path_join(to->folder, name);
    bool is_same;
    TRY(files_compare(written.text, path.text, &is_same, error));
    if (!is_same && is_taken(path.text))
        TRY(user_file_set_aside(path.text, to->callbacks, error));
    return is_same ? ORTHIC_OK : path_rename(written.text, path.text, error);
}

orthic_status user_files_write_beside(const char *folder, folder_writer *write,
                                      const void *argument, const orthic_callbacks *callbacks,
                                      orthic_error *error) {
    const path_text temporary = path_join(folder, TEMPORARY_FOLDER);
    TRY(path_remove(temporary.text, error));
    TRY(folder_create(temporary.text, error));
    orthic_status status = write(temporary.text, argument, error);
    if (status == ORTHIC_OK)
        status = folder_visit(temporary.text, move_in, &(destination){folder, callbacks}, error);
    path_remove(temporary.text, NULL);
    return status;
}

orthic_status user_files_keep_metrics(const char *run, const orthic_callbacks *callbacks,
                                      orthic_error *error) {
    const path_text metrics = path_join(run, METRICS_FILE);
    bool has_foreign;
    TRY(metrics_find_foreign(metrics.text, &has_foreign, error));
    return has_foreign ? keep(metrics.text, true, callbacks, error) : ORTHIC_OK;
}
