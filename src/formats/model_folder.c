#include "formats/model_folder.h"

#include <string.h>

#include "formats/config/config_file.h"
#include "formats/run_layout.h"

/* .json, .jinja, .safetensors and .txt. huggingface_hub 0.36 keeps only the last of several
 * --include, and later releases take only one pattern after each. */
#define NEEDED_FILES "*.[jst][aisx]*"

/* Like "owner/name", where no folder `owner` is here; or like "gpt2". */
static bool may_be_hub_name(const char *path) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    path_text owner = path_join("", path);
    const size_t length = strspn(path, letters);
    const char *name = path + length + (path[length] == '/');
    owner.text[length] = '\0';
    return length > 0 && *path != '.' && !name[strspn(name, letters)] && (*name || !path[length]) &&
           !path_exists(owner.text);
}

static orthic_status refuse_path(const char *path, orthic_error *error) {
    error_set(error, ORTHIC_IO, "%s %s; name the folder of a model, a run or a checkpoint", path,
              path_exists(path) ? "is not a folder" : "does not exist");
    if (may_be_hub_name(path))
        error_suffix(
            error, ORTHIC_IO,
            ". If it is a model on Hugging Face, fetch it with: hf download %s --local-dir "
            "%s --include '" NEEDED_FILES "'",
            path, path_name(path));
    return ORTHIC_IO;
}

static orthic_status refuse_pickle(const char *folder, const char *name, void *argument,
                                   orthic_error *error) {
    (void)argument;
    if ((strncmp(name, "pytorch_model", 13) == 0 && path_has_extension(name, ".bin")) ||
        path_has_extension(name, ".pth") || path_has_extension(name, ".pt"))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s has only pickled weights (%s), which Orthic does not open; load the model "
                    "in transformers, and save_pretrained writes safetensors",
                    folder, name);
    return ORTHIC_OK;
}

static bool is_model_file(const char *name) {
    static const char *const names[] = {MODEL_FILE, CONFIG_FILE, INDEX_FILE, ADAPTER_FILE,
                                        ADAPTER_CONFIG_FILE};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

orthic_status model_folder_find(const char *path, path_text *folder, orthic_error *error) {
    *folder = path_join("", path);
    const char *name = path_name(path);
    if (!path_is_folder(path)) {
        if (!path_exists(path) || !is_model_file(name))
            return refuse_path(path, error);
        folder->text[name - path] = '\0';
        if (name == path)
            *folder = path_join("", ".");
        return ORTHIC_OK;
    }
    int64_t step;
    TRY(checkpoint_before(path, INT64_MAX, &step, error));
    if (step != NO_STEP && !path_exists(path_join(path, STATE_FILE).text))
        *folder = checkpoint_path(path, step);
    else if (path_exists(path_join(path, STAGED_STATE_FILE).text))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the run in %s was stopped while it saved its model; run its command again",
                    path);
    if (is_adapter_folder(folder->text))
        return ORTHIC_OK;
    path_text weights;
    TRY(config_file_find_weights(folder->text, &weights, error));
    if (path_exists(path_join(folder->text, weights.text).text))
        return ORTHIC_OK;
    if (strcmp(weights.text, MODEL_FILE) != 0)
        return FAIL(error, ORTHIC_BAD_DATA, "%s holds no %s, which transformers_weights names",
                    folder->text, weights.text);
    TRY(folder_visit(path, refuse_pickle, NULL, error));
    return FAIL(error, ORTHIC_BAD_DATA, "%s holds no " MODEL_FILE " and no checkpoint%s",
                folder->text, path_exists(path_join(path, RUN_MARKER).text) ? " yet" : "");
}
