#include "data/selection.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/sizes.h"
#include "data/hub_folder.h"
#include "data/splits.h"

const char *skip_reason(file_use use) {
    static const char *const reasons[FILE_USE_COUNT] = {
        [SKIP_HIDDEN] = "hidden",
        [SKIP_RUN] = "a folder that Orthic writes",
        [SKIP_NO_FILE] = "a broken or circular link, or not a regular file",
        [SKIP_CARD] = "a README, licence or other note on the data",
        [SKIP_METADATA] = "metadata, or JSON without rows that have text_field",
        [SKIP_SCRIPT] = "a script or configuration beside the data",
        [SKIP_BINARY] = "binary, such as an image or an archive",
        [SKIP_BESIDE_SHARDS] = "beside token shards",
        [SKIP_NO_ROWS] = "plain text, which holds no conversations",
        [SKIP_OTHER_FORMAT] = "not in the data set's main format",
        [SKIP_COMPRESSED_COPY] = "its uncompressed copy lies beside it",
        [SKIP_TRAIN_SPLIT] = "not in a held-out split",
        [SKIP_VALIDATION_SPLIT] = "the validation split, which val_data replaces",
        [SKIP_TEST_SPLIT] = "the test split"};
    return reasons[use];
}

/* README.md, readme.txt and LICENSE-MIT, but not license_plates.txt. */
static bool is_card_name(const char *name) {
    static const char *const any_case[] = {"README", "LICENSE", "LICENCE"};
    static const char *const capitals[] = {"README", "LICENSE",  "LICENCE",   "COPYING",
                                           "NOTICE", "CITATION", "CHANGELOG", "DATASHEET"};
    for (int i = 0; i < COUNT_OF(any_case); i++)
        if (strcspn(name, ".") == strlen(any_case[i]) &&
            strncasecmp(name, any_case[i], strlen(any_case[i])) == 0)
            return true;
    for (int i = 0; i < COUNT_OF(capitals); i++)
        if (strncmp(name, capitals[i], strlen(capitals[i])) == 0 &&
            !isalpha((unsigned char)name[strlen(capitals[i])]))
            return true;
    return false;
}

static bool is_metadata_name(const char *name) {
    static const char *const names[] = {
        "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "SHA256SUMS",
        "MD5SUMS",           "_SUCCESS",           "_metadata",         "_common_metadata"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return path_has_extension(name, ".sha256") || path_has_extension(name, ".md5");
}

static bool is_script_name(const char *name) {
    static const char *const extensions[] = {".py", ".sh", ".ipynb", ".yaml", ".yml"};
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (path_has_extension(name, extensions[i]))
            return true;
    return false;
}

/* In a folder of notes or of source code, the READMEs of subfolders and the scripts are the data.
 * Beside rows they are not. */
static file_use use_by_name(const data_file *file, bool is_data_set) {
    const char *name = path_name(file->name);
    const bool is_at_top = name == file->name;
    const path_text bare = path_uncompressed(file->path);
    if (file->kind == FILE_METADATA || is_metadata_name(name))
        return SKIP_METADATA;
    if (file->kind == FILE_TEXT && is_card_name(name) && (is_at_top || is_data_set))
        return SKIP_CARD;
    if (file->kind == FILE_TEXT && is_script_name(name) && is_at_top && is_data_set)
        return SKIP_SCRIPT;
    if (strcmp(bare.text, file->path) != 0 && path_exists(bare.text) && !path_is_folder(bare.text))
        return SKIP_COMPRESSED_COPY;
    return file->use;
}

static void skip_what_is_no_data(data_files *list, const text_rules *rules, bool of_hub) {
    bool is_data_set = of_hub;
    FOR_EACH_FILE (file, list)
        is_data_set |= has_rows(file->kind);
    FOR_EACH_FILE (file, list) {
        if (is_read(file->use) && file->kind != FILE_SHARD && !rules->follows_release_0_1)
            file->use = use_by_name(file, is_data_set);
        if (is_read(file->use) && file->kind != FILE_SHARD && list->has_shards)
            file->use = SKIP_BESIDE_SHARDS;
        if (is_read(file->use) && file->kind == FILE_BINARY)
            file->use = SKIP_BINARY;
        if (is_read(file->use) && file->kind == FILE_TEXT && rules->conversation_fields)
            file->use = SKIP_NO_ROWS;
    }
}

static orthic_status use_splits(data_files *list, data_purpose purpose, orthic_error *error) {
    bool has[SPLIT_TEST + 1] = {0};
    FOR_EACH_FILE (file, list)
        has[file->split] |= is_read(file->use);
    const bool has_training = has[SPLIT_NONE] || has[SPLIT_TRAIN];
    file_use uses[] = {[SPLIT_NONE] = READ_FOR_TRAINING,
                       [SPLIT_TRAIN] = READ_FOR_TRAINING,
                       [SPLIT_VALIDATION] =
                           purpose == FOR_TRAINING_ALONE ? SKIP_VALIDATION_SPLIT : READ_AS_HELD_OUT,
                       [SPLIT_TEST] = SKIP_TEST_SPLIT};
    if (purpose == FOR_EVALUATION) {
        uses[SPLIT_TEST] = has[SPLIT_VALIDATION] ? SKIP_TEST_SPLIT : READ_AS_HELD_OUT;
        uses[SPLIT_NONE] = uses[SPLIT_TRAIN] =
            has[SPLIT_VALIDATION] || has[SPLIT_TEST] ? SKIP_TRAIN_SPLIT : READ_AS_HELD_OUT;
    } else if (!has_training && has[SPLIT_VALIDATION] != has[SPLIT_TEST] && !list->has_shards) {
        TRY(data_files_remark(list, error, "warning: %s holds only a %s split, which is trained on",
                              list->path, has[SPLIT_TEST] ? "test" : "validation"));
        uses[SPLIT_VALIDATION] = uses[SPLIT_TEST] = READ_FOR_TRAINING;
    } else if (!has_training) {
        return FAIL(error, ORTHIC_BAD_DATA,
                    "by the names of its files, %s holds only validation or test data, and no "
                    "train split; rename them, or name a file itself to train on it",
                    list->path);
    }
    FOR_EACH_FILE (file, list)
        if (is_read(file->use))
            file->use = uses[file->split];
    return ORTHIC_OK;
}

/* Such as an archive that holds the real data. NULL if there is none. */
static const data_file *largest_skipped(const data_files *list) {
    const data_file *largest = NULL;
    FOR_EACH_FILE (file, list)
        if ((file->use == SKIP_BINARY || file->use == SKIP_METADATA || file->use == SKIP_NO_ROWS ||
             (file->use == SKIP_OTHER_FORMAT && !has_rows(file->kind))) &&
            (!largest || file->stored_bytes > largest->stored_bytes))
            largest = file;
    return largest;
}

static const char *advice_on(const data_file *skipped) {
    return skipped->use == SKIP_CARD ? "" : "; name it as the data to read it, or to learn how";
}

static orthic_status check_what_is_left(data_files *list, const text_rules *rules,
                                        orthic_error *error) {
    const data_file *largest = largest_skipped(list);
    int64_t bytes = 0;
    FOR_EACH_FILE (file, list)
        bytes += is_read(file->use) ? file->stored_bytes : 0;
    if (data_files_count(list, READ_FOR_TRAINING, NULL) == 0) {
        error_set(error, ORTHIC_BAD_DATA, "the folder %s holds no %s", list->path,
                  rules->conversation_fields ? "rows of conversations"
                                             : "text files, rows or token shards");
        FOR_EACH_FILE (file, list)
            if (file == largest || (!largest && file->use == SKIP_CARD))
                return error_suffix(error, ORTHIC_BAD_DATA, "; %s is %s%s", file->name,
                                    skip_reason(file->use), advice_on(file));
        return ORTHIC_BAD_DATA;
    }
    if (!largest || largest->stored_bytes <= bytes || list->has_shards)
        return ORTHIC_OK;
    return data_files_remark(
        list, error,
        "warning: %s is passed over, though it is larger than all the data in its folder%s",
        largest->path, advice_on(largest));
}

static orthic_status choose_in_folder(data_files *list, const text_rules *rules,
                                      orthic_error *error) {
    const bool of_hub = !rules->follows_release_0_1 && hub_is_download(list->path);
    if (!rules->follows_release_0_1)
        TRY(hub_refuse_cache(list, error));
    skip_what_is_no_data(list, rules, of_hub);
    splits_assign(list, rules);
    if (of_hub)
        hub_keep_main_format(list);
    TRY(check_what_is_left(list, rules, error));
    return rules->follows_release_0_1 ? ORTHIC_OK : splits_warn_of_doubts(list, error);
}

orthic_status data_files_select(const char *path, const char *own_folder, const text_rules *rules,
                                data_purpose purpose, data_files *list, orthic_error *error) {
    TRY(data_files_find(path, own_folder, rules, list, error));
    if (list->is_folder)
        TRY(choose_in_folder(list, rules, error));
    return use_splits(list, purpose, error);
}

orthic_status data_files_select_text(const char *path, const char *out, const text_rules *rules,
                                     data_purpose purpose, data_files *list, orthic_error *error) {
    TRY(data_files_select(path, out, rules, purpose, list, error));
    return list->has_shards
               ? FAIL(error, ORTHIC_BAD_DATA, "%s holds token shards already; name text", path)
               : ORTHIC_OK;
}
