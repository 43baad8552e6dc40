#include "train/tokenizing/tokenizer_folder.h"

#include <string.h>
#include <unistd.h>

#include "formats/model_files.h"
#include "formats/run_layout.h"
#include "train/checkpoint/user_files.h"

static orthic_status refuse_other_work(const char *folder, const char *name, void *argument,
                                       orthic_error *error) {
    (void)argument;
    if (path_has_extension(name, ".bin") || strcmp(name, CONFIG_FILE) == 0 ||
        strcmp(name, RUN_MARKER) == 0)
        return FAIL(error, ORTHIC_INVALID, "%s already holds %s; choose another out", folder, name);
    return ORTHIC_OK;
}

orthic_status tokenizer_folder_check(const char *out, const tokenizer_files *own,
                                     orthic_error *error) {
    tokenizer_files there = {0};
    orthic_status status =
        path_is_folder(out) ? folder_visit(out, refuse_other_work, NULL, error) : ORTHIC_OK;
    if (status == ORTHIC_OK && has_tokenizer(own) && tokenizer_is_in(out))
        status = tokenizer_files_read(out, &there, error);
    if (status == ORTHIC_OK && has_tokenizer(&there))
        status = error_suffix(error, tokenizer_files_check_same(own, &there, error),
                              "; choose another out");
    tokenizer_files_free(&there);
    return status;
}

static orthic_status write_tokenizer(const char *folder, const void *files, orthic_error *error) {
    return tokenizer_files_write(files, folder, error);
}

orthic_status tokenizer_folder_write(const char *out, const tokenizer_files *own,
                                     const orthic_callbacks *callbacks, orthic_error *error) {
    int lock;
    TRY(folder_lock(out, &lock, error));
    const orthic_status status =
        user_files_write_beside(out, write_tokenizer, own, callbacks, error);
    close(lock);
    return status;
}
