#include "train/checkpoint/checkpoints.h"

#include <unistd.h>

#include "files/file_sums.h"
#include "formats/config/config_file.h"
#include "report/metrics.h"
#include "train/checkpoint/manifest.h"
#include "train/checkpoint/user_files.h"

/* A checkpoint is written here and then renamed, or renamed to here and then removed. A crash may
 * leave one behind. */
static orthic_status clear_temporary_folder(const char *run, path_text *place,
                                            orthic_error *error) {
    *place = path_join(run, CHECKPOINTS_FOLDER "/.partial");
    return path_remove(place->text, error);
}

/* One that the user has added to or changed is theirs, and only gets out of the way. */
static orthic_status checkpoint_remove(const char *run, int64_t step,
                                       const orthic_callbacks *callbacks, orthic_error *error) {
    const path_text path = checkpoint_path(run, step);
    path_text place;
    bool is_untouched;
    TRY(manifest_check(path.text, &is_untouched, error));
    if (!is_untouched)
        return user_file_set_aside(path.text, callbacks, error);
    TRY(clear_temporary_folder(run, &place, error));
    TRY(path_rename(path.text, place.text, error));
    return path_remove(place.text, error);
}

static orthic_status prune(const char *run, const run_state *state,
                           const orthic_callbacks *callbacks, orthic_error *error) {
    const int64_t kept = state->settings.keep_checkpoints;
    int64_t step = state->step;
    for (int64_t later = 1;; later++) {
        TRY(checkpoint_before(run, step, &step, error));
        if (step == NO_STEP)
            return ORTHIC_OK;
        if (kept == 0 ||
            (later >= kept && step != state->best_step && step != state->cooldown_step))
            TRY(checkpoint_remove(run, step, callbacks, error));
    }
}

orthic_status checkpoints_remove_all(const char *run, const orthic_callbacks *callbacks,
                                     orthic_error *error) {
    path_text place;
    TRY(prune(run, &(run_state){.step = INT64_MAX}, callbacks, error));
    TRY(clear_temporary_folder(run, &place, error));
    rmdir(path_join(run, CHECKPOINTS_FOLDER).text); /* unless something else is there */
    return ORTHIC_OK;
}

static orthic_status write_files(const char *folder, const run_state *state,
                                 const checkpoint_tensors *tensors, orthic_error *error) {
    TRY(folder_create(folder, error));
    TRY(model_save(folder, tensors->exported, &tensors->model->base, tensors->parameters, error));
    TRY(optimizer_save(folder, &tensors->state, error));
    TRY(manifest_write(folder, error));
    return run_state_write(folder, state, error);
}

static orthic_status save_as_first(const char *run, const run_state *state,
                                   const checkpoint_tensors *tensors,
                                   const orthic_callbacks *callbacks, orthic_error *error) {
    const path_text path = checkpoint_path(run, state->step);
    path_text place;
    TRY(clear_temporary_folder(run, &place, error));
    if (path_exists(path.text)) { /* it has these tensors: the run saved it, or resumed from it */
        TRY(run_state_write(path.text, state, error));
    } else {
        const orthic_status status = write_files(place.text, state, tensors, error);
        if (status != ORTHIC_OK)
            path_remove(place.text, NULL);
        TRY(status);
        TRY(path_rename(place.text, path.text, error));
    }
    return prune(run, state, callbacks, error);
}

orthic_status checkpoint_save(const char *run, const run_state *state,
                              const checkpoint_tensors *tensors, const orthic_callbacks *callbacks,
                              orthic_error *error) {
    if (!is_first(tensors->state.ranks)) {
        optimizer_send_state(&tensors->state);
        return ORTHIC_OK;
    }
    const orthic_status status = save_as_first(run, state, tensors, callbacks, error);
    optimizer_end_save(&tensors->state);
    return status;
}

static orthic_status check_config(const char *folder, const model_config *config,
                                  orthic_error *error) {
    model_description stored = {0};
    const orthic_status status =
        config_file_read(path_join(folder, CONFIG_FILE).text, &stored, error);
    model_description_free(&stored);
    TRY(status);
    if (!model_has_same_tensors(&stored.config, config))
        return FAIL(error, ORTHIC_BAD_DATA, "%s describes another model than the run's settings",
                    path_join(folder, CONFIG_FILE).text);
    return ORTHIC_OK;
}

orthic_status checkpoint_load(const char *folder, const checkpoint_tensors *tensors,
                              orthic_error *error) {
    if (tensors->model->config.lora.rank == 0)
        TRY(check_config(folder, &tensors->model->config, error));
    TRY(optimizer_load(folder, &tensors->state, error));
    return model_read_weights(tensors->context, folder, tensors->model, tensors->parameters, error);
}

/* Files are replaced, never changed, so a hard link is as good as a copy. The metrics are appended
 * to, and so are copied. */
static orthic_status copy_into(const char *folder, const char *name, void *target,
                               orthic_error *error) {
    const path_text from = path_join(folder, name), to = path_join(target, name);
    if (path_is_folder(from.text) || !path_exists(from.text) ||
        (strcmp(name, METRICS_FILE) != 0 && link(from.text, to.text) == 0))
        return ORTHIC_OK;
    return file_copy(from.text, to.text, error);
}

/* The files of a final model, by an index below MODEL_FILE_COUNT. */
static const char *const own_file_names[] = {MODEL_FILE, CONFIG_FILE, ADAPTER_FILE,
                                             ADAPTER_CONFIG_FILE, BASE_FILE};
enum { OWN_FILES = COUNT_OF(own_file_names), MODEL_FILE_COUNT = OWN_FILES + TOKENIZER_FILE_COUNT };
static const char *model_file_name(int index) {
    return index < OWN_FILES ? own_file_names[index] : tokenizer_file_names[index - OWN_FILES];
}

/* One that differs from the archive's is the user's. */
static orthic_status remove_if_archived(const char *run, const char *name, const char *archive,
                                        orthic_error *error) {
    const path_text path = path_join(run, name);
    bool is_same;
    TRY(files_compare(path.text, path_join(archive, name).text, &is_same, error));
    return is_same ? path_remove(path.text, error) : ORTHIC_OK;
}

typedef struct {
    const char *archive;
    bool has_all;
} archive_search;

static orthic_status look_in_archive(const char *folder, const char *name, void *argument,
                                     orthic_error *error) {
    archive_search *search = argument;
    return search->has_all
               ? files_compare(path_join(folder, name).text, path_join(search->archive, name).text,
                               &search->has_all, error)
               : ORTHIC_OK;
}

/* Gives the folder `made` the first free name, unless a run that was killed while it archived has
 * left the same files under an earlier one. */
static orthic_status place_archive(const char *run, const run_state *newest, const char *made,
                                   path_text *archive, orthic_error *error) {
    for (int copy = 1;; copy++) {
        *archive = checkpoint_entry_path(run, run_is_finished(newest) ? "final" : "stopped",
                                         newest->step, copy);
        if (!path_exists(archive->text))
            return path_rename(made, archive->text, error);
        archive_search search = {.archive = archive->text, .has_all = true};
        TRY(folder_visit(made, look_in_archive, &search, error));
        if (search.has_all)
            return path_remove(made, error);
    }
}

orthic_status checkpoint_archive(const char *run, const run_state *newest, int64_t step,
                                 const orthic_callbacks *callbacks, path_text *archive,
                                 orthic_error *error) {
    path_text place;
    TRY(clear_temporary_folder(run, &place, error));
    TRY(folder_create(place.text, error));
    const path_text checkpoint = checkpoint_path(run, newest->step);
    const bool has_checkpoint = path_exists(checkpoint.text);
    TRY(has_checkpoint ? folder_visit(checkpoint.text, copy_into, place.text, error)
                       : copy_into(run, STATE_FILE, place.text, error));
    TRY(copy_into(run, METRICS_FILE, place.text, error));
    for (int i = 0; !has_checkpoint && i < MODEL_FILE_COUNT; i++)
        TRY(copy_into(run, model_file_name(i), place.text, error));
    TRY(place_archive(run, newest, place.text, archive, error));

    TRY(path_remove(path_join(run, STATE_FILE).text, error));
    for (int i = 0; i < MODEL_FILE_COUNT; i++)
        TRY(remove_if_archived(run, model_file_name(i), archive->text, error));
    /* The newest goes last: until then, a crash leaves a run that this function can start on. */
    for (int64_t later = newest->step;;) {
        TRY(checkpoint_before(run, later, &later, error));
        if (later <= step)
            return newest->step > step && has_checkpoint
                       ? checkpoint_remove(run, newest->step, callbacks, error)
                       : ORTHIC_OK;
        const path_text path = checkpoint_path(run, later);
        const char *name = later == newest->best_step ? "best" : path_name(path.text);
        const path_text target = path_join(archive->text, name);
        if (path_is_taken(target.text))
            TRY(user_file_set_aside(target.text, callbacks, error));
        TRY(path_rename(path.text, target.text, error));
    }
}
