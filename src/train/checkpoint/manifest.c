#include "train/checkpoint/manifest.h"

#include <sys/stat.h>

#include "files/checksum.h"
#include "files/file_sums.h"
#include "formats/model_files.h"
#include "train/checkpoint/optimizer_files.h"
#include "train/checkpoint/run_state.h"

#define MANIFEST_FILE "manifest.json"

static const document_format manifest_format = {
    .name = "orthic-manifest", .version = 1, .has_checksum = true};

static orthic_status add_file(const char *folder, const char *name, void *files,
                              orthic_error *error) {
    uint64_t sum;
    TRY(file_checksum(path_join(folder, name).text, &sum, error));
    return json_object_set_new(files, name, json_string(checksum_text(sum).text)) == 0
               ? ORTHIC_OK
               : FAIL(error, ORTHIC_NO_MEMORY, "no memory to write %s", folder);
}

orthic_status manifest_write(const char *folder, orthic_error *error) {
    json_t *files = json_object();
    orthic_status status = folder_visit(folder, add_file, files, error);
    if (status == ORTHIC_OK)
        status = document_write(path_join(folder, MANIFEST_FILE).text, &manifest_format,
                                json_pack("{sO}", "files", files), error);
    json_decref(files);
    return status;
}

/* Release 0.1 wrote no manifest. Its state covers the texts, and other tools drop the checksum from
 * the tensors' metadata. */
static orthic_status check_unlisted(const char *path, const char *name, orthic_error *error) {
    for (int i = 0; i < TOKENIZER_FILE_COUNT; i++)
        if (strcmp(name, tokenizer_file_names[i]) == 0 || strcmp(name, CONFIG_FILE) == 0)
            return ORTHIC_OK;
    if (strcmp(name, MODEL_FILE) != 0 && strcmp(name, OPTIMIZER_FILE) != 0 &&
        strncmp(name, "momentum-", strlen("momentum-")) != 0)
        return ORTHIC_BAD_DATA;
    safetensors_file file;
    orthic_status status = safetensors_open(path, &file, error);
    if (status == ORTHIC_OK && !safetensors_metadata(&file, "orthic_checksum"))
        status = ORTHIC_BAD_DATA;
    safetensors_close(&file);
    return status;
}

/* ORTHIC_BAD_DATA for a file that is not ours. */
static orthic_status check_file(const char *folder, const char *name, void *manifest,
                                orthic_error *error) {
    const path_text path = path_join(folder, name);
    struct stat info;
    uint64_t sum;
    if (lstat(path.text, &info) != 0 || !S_ISREG(info.st_mode))
        return ORTHIC_BAD_DATA;
    if (strcmp(name, STATE_FILE) == 0)
        return run_state_read(folder, &(run_state){0}, error);
    if (strcmp(name, MANIFEST_FILE) == 0 || strcmp(name, STATE_FILE ".partial") == 0)
        return ORTHIC_OK;
    if (!manifest)
        return check_unlisted(path.text, name, error);
    const json_t *listed = json_object_get(json_object_get(manifest, "files"), name);
    if (!listed)
        return ORTHIC_BAD_DATA;
    TRY(file_checksum(path.text, &sum, error));
    return json_is_text(listed, checksum_text(sum).text) ? ORTHIC_OK : ORTHIC_BAD_DATA;
}

orthic_status manifest_check(const char *folder, bool *is_untouched, orthic_error *error) {
    const path_text path = path_join(folder, MANIFEST_FILE);
    json_t *manifest = NULL;
    orthic_status status = path_exists(path.text)
                               ? document_read(path.text, &manifest_format, &manifest, error)
                               : ORTHIC_OK;
    if (status == ORTHIC_OK) {
        status = folder_visit(folder, check_file, manifest, error);
        json_decref(manifest);
    }
    *is_untouched = status == ORTHIC_OK;
    return status == ORTHIC_BAD_DATA ? ORTHIC_OK : status;
}
