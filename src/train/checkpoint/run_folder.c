#include "train/checkpoint/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "formats/model_files.h"
#include "report/metrics.h"
#include "train/checkpoint/optimizer_files.h"
#include "train/checkpoint/user_files.h"

/* The system releases the lock when the process ends, however it ends. A file system that has no
 * locks is used without. */
static orthic_status lock(run_folder *folder, int open_flags, orthic_error *error) {
    folder->lock =
        open(path_join(folder->path, RUN_MARKER).text, O_RDWR | O_CLOEXEC | open_flags, 0666);
    if (folder->lock < 0 && errno != EEXIST)
        return IO_FAILURE(error, "write to", folder->path);
    if (folder->lock < 0 || (flock(folder->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK))
        return FAIL(error, ORTHIC_BUSY, "another run holds %s; wait for it, or choose another out",
                    folder->path);
    return ORTHIC_OK;
}

orthic_status advise_on_checkpoint(const char *run, int64_t step, orthic_status status,
                                   orthic_error *error) {
    int64_t earlier = NO_STEP;
    if (status == ORTHIC_OK || status == ORTHIC_NO_MEMORY ||
        checkpoint_before(run, step, &earlier, NULL) || earlier == NO_STEP)
        return status;
    return error_suffix(error, status, "; move that checkpoint away to go on from step %" PRId64,
                        earlier);
}

/* Without a run to go on with, nothing may be there that a new run would replace. */
static orthic_status check_unused(const char *path, bool is_marked, orthic_error *error) {
    static const char *const names[] = {MODEL_FILE,          ADAPTER_FILE,   CONFIG_FILE,
                                        ADAPTER_CONFIG_FILE, TOKENIZER_FILE, METRICS_FILE,
                                        LOSS_PLOT_FILE};
    for (int i = 0; i < (is_marked ? 2 : COUNT_OF(names)); i++)
        if (path_exists(path_join(path, names[i]).text))
            return FAIL(
                error, ORTHIC_INVALID,
                "%s holds a %s of a different model, and no run to resume; choose another out",
                path, names[i]);
    return ORTHIC_OK;
}

/* In or below a folder such as checkpoints/step-00000100. */
static bool is_checkpoint_place(const char *path) {
    static const char start[] = CHECKPOINTS_FOLDER "/step-";
    for (const char *at = path; (at = strstr(at, start)); at++) {
        const char *step = at + strlen(start), *end = step + strspn(step, "0123456789");
        if ((at == path || at[-1] == '/') && end - step >= 8 && (!*end || *end == '/'))
            return true;
    }
    return false;
}

orthic_status run_folder_recover(const char *path, const orthic_callbacks *callbacks,
                                 orthic_error *error) {
    if (!*path || !path_exists(path_join(path, RUN_MARKER).text) ||
        !path_exists(path_join(path, STAGING_FOLDER).text))
        return ORTHIC_OK;
    run_folder folder = {.path = path, .lock = -1};
    orthic_status status = lock(&folder, 0, error);
    if (status == ORTHIC_OK)
        status = user_files_finish_moving(path, callbacks, error);
    run_folder_close(&folder);
    return status;
}

orthic_status run_folder_open(const char *path, bool hold, run_folder *folder,
                              orthic_error *error) {
    *folder = (run_folder){.path = path, .lock = -1};
    const bool is_marked = path_exists(path_join(path, RUN_MARKER).text);
    if (is_marked && hold)
        TRY(lock(folder, 0, error));
    if (path_exists(path_join(path, OPTIMIZER_FILE).text) || is_checkpoint_place(path))
        return FAIL(error, ORTHIC_INVALID, "%s is a checkpoint's place; out must be a run's folder",
                    path);
    int64_t step;
    TRY(checkpoint_before(path, INT64_MAX, &step, error));
    folder->is_complete = path_exists(path_join(path, STATE_FILE).text);
    folder->has_run = step != NO_STEP || folder->is_complete;
    if (!folder->has_run)
        return check_unused(path, is_marked, error);
    if (folder->is_complete)
        TRY(run_state_read(path, &folder->newest, error));
    else
        TRY(advise_on_checkpoint(
            path, step, run_state_read(checkpoint_path(path, step).text, &folder->newest, error),
            error));
    folder->has_checkpoint = step == folder->newest.step;
    if (!folder->is_complete && !folder->has_checkpoint)
        return FAIL(error, ORTHIC_BAD_DATA, "%s holds step %" PRId64 "; give it that name",
                    checkpoint_path(path, step).text, folder->newest.step);
    return ORTHIC_OK;
}

orthic_status run_folder_acquire(run_folder *folder, orthic_error *error) {
    if (folder->lock >= 0)
        return ORTHIC_OK;
    TRY(folder_create(folder->path, error));
    return lock(folder, O_CREAT | O_EXCL, error); /* O_EXCL fails if another run has started here */
}

void run_folder_close(run_folder *folder) {
    if (folder->lock >= 0)
        close(folder->lock);
}
