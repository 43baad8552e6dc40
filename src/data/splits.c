#include "data/splits.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/sizes.h"
#include "data/shard.h"

static data_split split_of_word(const char *word, size_t length) {
    static const struct {
        const char *word;
        data_split split;
    } keywords[] = {{"train", SPLIT_TRAIN},    {"training", SPLIT_TRAIN},
                    {"val", SPLIT_VALIDATION}, {"valid", SPLIT_VALIDATION},
                    {"dev", SPLIT_VALIDATION}, {"validation", SPLIT_VALIDATION},
                    {"test", SPLIT_TEST},      {"testing", SPLIT_TEST},
                    {"eval", SPLIT_TEST},      {"evaluation", SPLIT_TEST}};
    for (int i = 0; i < COUNT_OF(keywords); i++)
        if (strlen(keywords[i].word) == length && strncasecmp(word, keywords[i].word, length) == 0)
            return keywords[i].split;
    return SPLIT_NONE;
}

static bool is_letter(char byte) { return isalpha((unsigned char)byte) || byte & 0x80; }

/* The last keyword among the words, as in dev_train_01.bin. */
static data_split last_keyword(const char *name) {
    data_split split = SPLIT_NONE;
    for (size_t length; *name; name += length ? length : 1) {
        for (length = 0; is_letter(name[length]);)
            length++;
        split = split_of_word(name, length) ? split_of_word(name, length) : split;
    }
    return split;
}

/* The last folder whose whole name is a keyword. */
static data_split folder_keyword(const char *name) {
    data_split split = SPLIT_NONE;
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1)
        if (split_of_word(name, (size_t)(slash - name)))
            split = split_of_word(name, (size_t)(slash - name));
    return split;
}

/* Source code is full of these words, so text counts only under the names that data has. */
static bool may_be_split(const data_file *file) {
    static const char *const extensions[] = {".txt", ".text", ".raw", ".tokens", ".csv", ".tsv"};
    const path_text name = path_uncompressed(path_name(file->name));
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (path_has_extension(name.text, extensions[i]))
            return true;
    return file->kind != FILE_TEXT || !strchr(name.text, '.');
}

/* `tokenize` calls shards train unless they are held out, so only a val in their name counts more
 * than their folder. */
static data_split split_of(const data_file *file) {
    const data_split last = last_keyword(file->name), folder = folder_keyword(file->name);
    return !folder || (file->kind == FILE_SHARD && last == SPLIT_VALIDATION) ? last : folder;
}

/* As in test.txt, test/a.txt or test-00-of-09.json, and unlike in the-turing-test.txt. */
static bool is_only_keyword(const data_file *file) {
    const char *name = path_name(file->name);
    const size_t length = strcspn(name, ".-_0123456789");
    const char after = name[length + strspn(name + length, "-_of0123456789")];
    return folder_keyword(file->name) || (split_of_word(name, length) && (!after || after == '.'));
}

void splits_assign(data_files *list, const text_rules *rules) {
    bool has_train = false, has_only_splits = true;
    FOR_EACH_FILE (file, list)
        has_only_splits &= !is_read(file->use) || is_only_keyword(file);
    FOR_EACH_FILE (file, list) {
        if (!is_read(file->use))
            continue;
        if (!rules->follows_release_0_1)
            file->split = has_only_splits || may_be_split(file) ? split_of(file) : SPLIT_NONE;
        else if (file->kind == FILE_SHARD && shard_is_validation(file->path))
            file->split = SPLIT_VALIDATION;
        has_train |= file->split == SPLIT_TRAIN;
    }
    FOR_EACH_FILE (file, list)
        if (file->kind == FILE_TEXT && !has_train && !is_only_keyword(file))
            file->split = SPLIT_NONE;
}

orthic_status splits_warn_of_doubts(data_files *list, orthic_error *error) {
    const data_file *guessed = NULL, *ignored = NULL;
    bool has_train = false, has_train_name = false;
    FOR_EACH_FILE (file, list) {
        has_train |= is_read(file->use) && file->split == SPLIT_TRAIN;
        has_train_name |=
            is_read(file->use) && is_only_keyword(file) && split_of(file) == SPLIT_TRAIN;
    }
    FOR_EACH_FILE (file, list) {
        if (file->kind == FILE_SHARD || split_of(file) < SPLIT_VALIDATION)
            continue;
        if (file->kind == FILE_METADATA && is_only_keyword(file))
            TRY(data_files_remark(list, error,
                                  "warning: %s is named like a split, but has no rows; "
                                  "name it as the data to learn why",
                                  file->path));
        if (!is_read(file->use))
            continue;
        if (!guessed && file->split && !is_only_keyword(file) &&
            (!has_train || strstr(path_name(file->name), "train")))
            guessed = file;
        if (!ignored && !file->split && is_only_keyword(file) && has_train_name)
            ignored = file;
    }
    if (guessed)
        TRY(data_files_remark(list, error,
                              "warning: a word in its name puts %s in the %s split; "
                              "rename such files if that is not meant",
                              guessed->path, guessed->split == SPLIT_TEST ? "test" : "validation"));
    return ignored ? data_files_remark(list, error,
                                       "warning: %s is not taken for a held-out split, since it "
                                       "may be source code; if it is one, end its name with .txt",
                                       ignored->path)
                   : ORTHIC_OK;
}
