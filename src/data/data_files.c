#include "data/data_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/shard.h"
#include "files/text.h"

/* A folder being read, and those around it: a link back to one of them is not followed. */
typedef struct walk {
    byte_buffer *files;
    struct stat folder;
    const struct walk *outer;
} walk;

static orthic_status classify(const char *path, file_kind *kind, orthic_error *error) {
    char start[8192];
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return IO_FAILURE(error, "read", path);
    const ssize_t count = read(file, start, sizeof start);
    const orthic_status status = count < 0 ? IO_FAILURE(error, "read", path) : ORTHIC_OK;
    close(file);
    TRY(status);
    *kind = shard_is_one(path, start, count) ? FILE_SHARD
            : text_is_binary(start, count)   ? FILE_BINARY
                                             : FILE_TEXT;
    return ORTHIC_OK;
}

/* A pipe can be read only once, so it is taken for text without being read. */
static orthic_status add_file(byte_buffer *files, const char *path, const struct stat *info,
                              orthic_error *error) {
    data_file file = {NULL, FILE_TEXT};
    if (S_ISREG(info->st_mode))
        TRY(classify(path, &file.kind, error));
    TRY(buffer_reserve(files, sizeof file, error));
    file.path = strdup(path);
    if (!file.path)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to list %s", path);
    return buffer_append(files, &file, sizeof file, error);
}

static orthic_status add_entry(const char *folder, const char *name, void *argument,
                               orthic_error *error) {
    walk inner = {((const walk *)argument)->files, .outer = argument};
    const path_text path = path_join(folder, name);
    if (name[0] == '.')
        return ORTHIC_OK;
    if (stat(path.text, &inner.folder) != 0) /* a dangling link holds no data */
        return errno == ENOENT || errno == ELOOP ? ORTHIC_OK : IO_FAILURE(error, "read", path.text);
    if (S_ISREG(inner.folder.st_mode))
        return add_file(inner.files, path.text, &inner.folder, error);
    if (!S_ISDIR(inner.folder.st_mode) || path_exists(path_join(path.text, RUN_MARKER).text))
        return ORTHIC_OK;
    for (const walk *outer = inner.outer; outer; outer = outer->outer)
        if (outer->folder.st_dev == inner.folder.st_dev &&
            outer->folder.st_ino == inner.folder.st_ino)
            return ORTHIC_OK;
    return folder_visit(path.text, add_entry, &inner, error);
}

orthic_status data_files_find(const char *path, const char *own_folder, data_files *list,
                              orthic_error *error) {
    byte_buffer files = {0};
    walk own = {0}, top = {&files};
    *list = (data_files){0};
    if (stat(path, &top.folder) != 0)
        return IO_FAILURE(error, "read the data", path);
    if (own_folder && stat(own_folder, &own.folder) == 0)
        top.outer = &own;
    if (top.outer && own.folder.st_dev == top.folder.st_dev &&
        own.folder.st_ino == top.folder.st_ino)
        return FAIL(error, ORTHIC_INVALID, "data and out are both %s; choose another out", path);
    list->is_folder = S_ISDIR(top.folder.st_mode);
    const orthic_status status = list->is_folder ? folder_visit(path, add_entry, &top, error)
                                                 : add_file(&files, path, &top.folder, error);
    list->files = (data_file *)files.data, list->count = files.count / (int64_t)sizeof(data_file);
    for (int64_t i = 0; i < list->count; i++)
        list->count_of[list->files[i].kind]++;
    return status;
}

void data_files_free(data_files *list) {
    for (int64_t i = 0; i < list->count; i++)
        free(list->files[i].path);
    free(list->files);
}
