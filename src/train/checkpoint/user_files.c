#include "train/checkpoint/user_files.h"

#include <string.h>

#include "files/file_sums.h"
#include "formats/model_files.h"
#include "formats/run_layout.h"
#include "report/events.h"
#include "report/metrics.h"

static path_text unused_kept_path(const char *path) {
    char name[300];
    snprintf(name, sizeof name, "kept-%s", path_name(path));
    for (int copy = 2; path_is_taken(path_beside(path, name).text); copy++)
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

static orthic_status move_in(const char *from, const char *name, const destination *to,
                             orthic_error *error) {
    const path_text written = path_join(from, name), path = path_join(to->folder, name);
    bool is_same;
    TRY(files_compare(written.text, path.text, &is_same, error));
    if (!is_same && path_is_taken(path.text))
        TRY(user_file_set_aside(path.text, to->callbacks, error));
    return is_same ? ORTHIC_OK : path_rename(written.text, path.text, error);
}

/* A reader takes a folder for a tokenizer or a model once it has these, so they are moved last. */
static const char *const main_files[] = {TOKENIZER_FILE, MODEL_FILE, ADAPTER_FILE};

static orthic_status move_unless_main(const char *from, const char *name, void *to,
                                      orthic_error *error) {
    for (int i = 0; i < COUNT_OF(main_files); i++)
        if (strcmp(name, main_files[i]) == 0)
            return ORTHIC_OK;
    return strcmp(name, STATE_FILE) == 0 ? ORTHIC_OK : move_in(from, name, to, error);
}

/* It may be repeated after a failure. */
static orthic_status move_staged_files(destination to, orthic_error *error) {
    const path_text staging = path_join(to.folder, STAGING_FOLDER),
                    state = path_join(to.folder, STAGED_STATE_FILE);
    TRY(folder_visit(staging.text, move_unless_main, &to, error));
    for (int i = 0; i < COUNT_OF(main_files); i++)
        if (path_exists(path_join(staging.text, main_files[i]).text))
            TRY(move_in(staging.text, main_files[i], &to, error));
    return path_exists(state.text)
               ? path_rename(state.text, path_join(to.folder, STATE_FILE).text, error)
               : ORTHIC_OK;
}

orthic_status user_files_write_beside(const char *folder, folder_writer *write,
                                      const void *argument, const orthic_callbacks *callbacks,
                                      orthic_error *error) {
    const path_text staging = path_join(folder, STAGING_FOLDER);
    TRY(path_remove(staging.text, error));
    TRY(folder_create(staging.text, error));
    orthic_status status = write(staging.text, argument, error);
    if (status == ORTHIC_OK)
        status = move_staged_files((destination){.folder = folder, .callbacks = callbacks}, error);
    if (!path_exists(path_join(folder, STAGED_STATE_FILE).text))
        path_remove(staging.text, NULL);
    return status;
}

orthic_status user_files_finish_moving(const char *run, const orthic_callbacks *callbacks,
                                       orthic_error *error) {
    if (path_exists(path_join(run, STAGED_STATE_FILE).text)) {
        TRY(move_staged_files((destination){.folder = run, .callbacks = callbacks}, error));
        notice(callbacks, "the final model in %s was being saved, and is now in its place", run);
    }
    return path_remove(path_join(run, STAGING_FOLDER).text, error);
}

orthic_status user_files_keep_metrics(const char *run, const orthic_callbacks *callbacks,
                                      orthic_error *error) {
    const path_text metrics = path_join(run, METRICS_FILE);
    bool has_foreign;
    TRY(metrics_find_foreign(metrics.text, &has_foreign, error));
    return has_foreign ? keep(metrics.text, true, callbacks, error) : ORTHIC_OK;
}
