#include "data/hub_folder.h"

#include <string.h>

#include "base/sizes.h"

/* Notes and web sites start with YAML too, but with other keys. */
static bool has_hub_card(const char *folder) {
    static const char *const keys[] = {
        "\nlicense:",         "\nlanguage:",        "\nconfigs:",     "\ndataset_info:",
        "\ntask_categories:", "\nsize_categories:", "\npretty_name:", "\nannotations_creators:"};
    char start[8192] = {0};
    FILE *card = fopen(path_join(folder, "README.md").text, "rbe");
    const bool has_yaml =
        card && fread(start, 1, sizeof start - 1, card) > 3 && strncmp(start, "---", 3) == 0;
    if (card)
        fclose(card);
    const char *end = strstr(start, "\n---");
    for (int i = 0; has_yaml && i < COUNT_OF(keys); i++) {
        const char *key = strstr(start, keys[i]);
        if (key && (!end || key < end))
            return true;
    }
    return false;
}

bool hub_is_download(const char *folder) {
    return path_is_folder(path_join(folder, ".cache/huggingface").text) || has_hub_card(folder);
}

orthic_status hub_refuse_cache(const data_files *list, orthic_error *error) {
    static const char snapshots[] = "snapshots/";
    FOR_EACH_FILE (file, list) {
        const char *at = strstr(file->name, snapshots);
        if (!at || (at > file->name && at[-1] != '/') || !strchr(at + strlen(snapshots), '/'))
            continue;
        path_text snapshot = path_join("", file->path);
        *strchr(snapshot.text + (at - file->path) + strlen(snapshots), '/') = '\0';
        if (path_is_folder(path_join(snapshot.text, "../../blobs").text))
            return FAIL(error, ORTHIC_BAD_DATA,
                        "%s has the Hugging Face cache, which holds each file twice; name a "
                        "snapshot, such as %s",
                        list->path, snapshot.text);
    }
    return ORTHIC_OK;
}

/* A train split counts most, then rows, and only then size: compressed rows are often smaller than
 * a list of links beside them. */
void hub_keep_main_format(data_files *list) {
    int64_t bytes[FILE_KIND_COUNT] = {0};
    int ranks[FILE_KIND_COUNT] = {0};
    FOR_EACH_FILE (file, list) {
        if (!is_read(file->use))
            continue;
        const int rank = 1 + has_rows(file->kind) + 2 * (file->split == SPLIT_TRAIN);
        ranks[file->kind] = rank > ranks[file->kind] ? rank : ranks[file->kind];
        bytes[file->kind] += file->stored_bytes;
    }
    file_kind main = 0;
    for (file_kind kind = 0; kind < FILE_KIND_COUNT; kind++)
        if (ranks[kind] != ranks[main] ? ranks[kind] > ranks[main] : bytes[kind] > bytes[main])
            main = kind;
    FOR_EACH_FILE (file, list)
        if (is_read(file->use) && file->kind != main)
            file->use = SKIP_OTHER_FORMAT;
}
