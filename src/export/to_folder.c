#include "export/to_folder.h"

#include <unistd.h>

#include "report/events.h"

static orthic_status check_is_ours(const char *folder, const char *name, void *argument,
                                   orthic_error *error) {
    const export_job *job = argument;
    if (!job->overwrite)
        return FAIL(error, ORTHIC_INVALID, "%s exists already; set overwrite to replace it",
                    folder);
    bool is_ours = strcmp(name, MODEL_FILE) == 0 || strcmp(name, CONFIG_FILE) == 0;
    for (int i = 0; i < TOKENIZER_FILE_COUNT; i++)
        is_ours |= strcmp(name, tokenizer_file_names[i]) == 0;
    return is_ours && !path_is_folder(path_join(folder, name).text)
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_INVALID,
                      "%s holds %s, which is no part of an export, so it is not replaced; choose "
                      "another out",
                      folder, name);
}

/* Gives the folder's own path, without a last slash and past any link. */
static orthic_status find_place(export_job *job, path_text *place, orthic_error *error) {
    *place = path_join("", job->out);
    for (size_t end = strlen(place->text); end > 1 && place->text[end - 1] == '/'; end--)
        place->text[end - 1] = '\0';
    if (!path_is_taken(place->text))
        return ORTHIC_OK;
    if (!path_is_folder(job->out) || !realpath(job->out, place->text))
        return FAIL(error, ORTHIC_INVALID, "%s exists already, and is no folder", job->out);
    const char *const sources[] = {job->source.text, job->model->description.base.folder.text};
    for (int i = 0; i < COUNT_OF(sources); i++) {
        path_text source;
        if (realpath(sources[i], source.text) && strcmp(source.text, place->text) == 0)
            return FAIL(error, ORTHIC_INVALID, "%s is %s; choose another out", job->out,
                        i == 0 ? "the model itself" : "the adapter's base");
    }
    return folder_visit(job->out, check_is_ours, job, error);
}

static path_text hidden_beside(const path_text *place, const char *ending) {
    char name[300];
    snprintf(name, sizeof name, ".%.240s.%s", path_name(place->text), ending);
    return path_beside(place->text, name);
}

/* An older export is set aside until the new one has its place. A killed export may have left it
 * there. */
static orthic_status move_into_place(const char *made, const path_text *place,
                                     orthic_error *error) {
    const path_text old = hidden_beside(place, "replaced");
    if (path_bytes(place->text) > 0) {
        TRY(path_remove(old.text, error));
        TRY(path_rename(place->text, old.text, error));
    }
    const orthic_status status = path_rename(made, place->text, error);
    if (status != ORTHIC_OK)
        path_rename(old.text, place->text, NULL);
    TRY(status);
    return path_is_taken(old.text) ? path_remove(old.text, error) : ORTHIC_OK;
}

/* Under the lock. It checks the place again, which another export may have taken meanwhile. */
static orthic_status write_folder(export_job *job, const char *temporary, path_text *place,
                                  orthic_error *error) {
    TRY(find_place(job, place, error));
    const path_text old = hidden_beside(place, "replaced");
    if (path_is_taken(old.text))
        TRY(folder_visit(old.text, check_is_ours, job, error));
    TRY(path_remove(temporary, error));
    TRY(folder_create(temporary, error));
    TRY(model_save(temporary, &job->exported, NULL, &job->model->parameters, error));
    TRY(check_stop(&job->callbacks, error));
    return move_into_place(temporary, place, error);
}

orthic_status export_to_folder(export_job *job, orthic_error *error) {
    path_text place;
    TRY(find_place(job, &place, error));
    TRY(model_load_weights(job->model, job->source.text, 0, error));
    const path_text temporary = hidden_beside(&place, "partial");
    int lock;
    TRY(folder_lock(path_beside(place.text, ".").text, &lock, error));
    const orthic_status status = write_folder(job, temporary.text, &place, error);
    if (status != ORTHIC_OK)
        path_remove(temporary.text, NULL);
    close(lock);
    TRY(status);
    const model_family *family = job->exported.config.family;
    if (!family_is_in_transformers(family))
        notice(&job->callbacks, "warning: transformers lacks the architecture %s", family->name);
    notice(&job->callbacks, "wrote %s (%s), in float32", job->out,
           bytes_text(path_bytes(place.text)).text);
    return ORTHIC_OK;
}
