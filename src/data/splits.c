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
    if (!may_be_split(file))
        return SPLIT_NONE;
    const data_split last = last_keyword(file->name), folder = folder_keyword(file->name);
    return !folder || (file->kind == FILE_SHARD && last == SPLIT_VALIDATION) ? last : folder;
}

/* As in test.txt or test/a.txt, and unlike in the-turing-test.txt. */
static bool is_only_keyword(const data_file *file) {
    const char *name = path_name(file->name);
    return folder_keyword(file->name) || split_of_word(name, strcspn(name, "."));
}

void splits_assign(data_files *list, const text_rules *rules) {
    bool has_train = false;
    FOR_EACH_FILE (file, list) {
        if (!is_read(file->use))
            continue;
        if (!rules->follows_release_0_1)
            file->split = split_of(file);
        else if (file->kind == FILE_SHARD && shard_is_validation(file->path))
            file->split = SPLIT_VALIDATION;
        has_train |= file->split == SPLIT_TRAIN;
    }
    FOR_EACH_FILE (file, list)
        if (file->kind == FILE_TEXT && !has_train && !is_only_keyword(file))
            file->split = SPLIT_NONE;
}
