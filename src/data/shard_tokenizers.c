#include "data/shard_tokenizers.h"

#include <string.h>

/* Release 0.1 looked only in the folder that was named. Empty if there is none. */
static path_text nearest_tokenizer(const data_files *list, const data_file *file,
                                   const text_rules *rules) {
    path_text folder = path_join("", file->path);
    const char *top =
        list->is_folder ? folder.text + (file->name - file->path) : path_name(folder.text);
    for (char *end = (char *)path_name(folder.text);; end--) {
        if (end > top && (end[-1] != '/' || rules->follows_release_0_1))
            continue;
        *end = '\0';
        const path_text path = path_join(folder.text, TOKENIZER_FILE);
        if (path_exists(path.text))
            return path;
        if (end == top)
            return (path_text){""};
    }
}

/* Shards need no tokenizer that Orthic can open. */
static orthic_status add_end(const tokenizer_files *files, byte_buffer *ends, orthic_error *error) {
    text_tokenizer opened;
    orthic_status status = tokenizer_open(files, &opened, error);
    if (status == ORTHIC_OK && opened.end_of_text != NO_TOKEN)
        status = buffer_append(ends, &opened.end_of_text, sizeof opened.end_of_text, error);
    tokenizer_close(&opened);
    return status == ORTHIC_BAD_DATA ? ORTHIC_OK : status;
}

static orthic_status read_or_compare(const char *path, tokenizer_files *tokenizer,
                                     byte_buffer *ends, orthic_error *error) {
    if (!has_tokenizer(tokenizer))
        return tokenizer_files_read(path, tokenizer, error);
    tokenizer_files theirs = {0};
    orthic_status status = tokenizer_files_read(path, &theirs, error);
    if (status == ORTHIC_OK)
        status = error_suffix(error, tokenizer_files_check_same(tokenizer, &theirs, error),
                              "; write the shards again with the first");
    if (status == ORTHIC_OK && ends)
        status = add_end(&theirs, ends, error);
    tokenizer_files_free(&theirs);
    return status;
}

orthic_status shard_tokenizers_read(const data_files *list, const text_rules *rules,
                                    tokenizer_files *tokenizer, byte_buffer *ends,
                                    orthic_error *error) {
    path_text last = {""};
    FOR_EACH_FILE (file, list) {
        if (file->kind != FILE_SHARD || !is_read(file->use))
            continue;
        const path_text path = nearest_tokenizer(list, file, rules);
        if (*path.text && strcmp(path.text, last.text) != 0)
            TRY(read_or_compare(path.text, tokenizer, ends, error));
        last = path;
    }
    return ORTHIC_OK;
}
