#include "data/data_files.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "formats/run_layout.h"

typedef struct {
    byte_buffer files;
    row_reader reader;
    size_t folder_length; /* of its path, with the slash; 0 for a single file */
} listing;

/* A folder being read, and those around it: a link back to one of them is not followed. */
typedef struct walk {
    listing *listing;
    struct stat folder;
    const struct walk *outer;
} walk;

/* A failure to open a file is reported only if the file is later read. A pipe can be read only
 * once, so it is listed as text without being opened. */
static orthic_status add_file(listing *l, const char *path, const struct stat *info, file_use use,
                              orthic_error *error) {
    data_file file = {.kind = FILE_TEXT, .use = use};
    if (is_read(use) && S_ISREG(info->st_mode)) {
        if (reader_open(&l->reader, path, l->folder_length == 0, error) == ORTHIC_NO_MEMORY)
            return ORTHIC_NO_MEMORY;
        file.kind = l->reader.kind, file.stored_bytes = info->st_size;
        file.compression = l->reader.source.input.compression;
    }
    TRY(buffer_reserve(&l->files, sizeof file, error));
    file.path = strdup(path);
    if (!file.path)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to list %s", path);
    file.name = file.path + l->folder_length;
    return buffer_append(&l->files, &file, sizeof file, error);
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static orthic_status add_entry(const char *folder, const char *name, void *argument,
                               orthic_error *error) {
    walk inner = {.listing = ((const walk *)argument)->listing, .outer = argument};
    const path_text path = path_join(folder, name);
    if (name[0] == '.')
        return add_file(inner.listing, path.text, &inner.folder, SKIP_HIDDEN, error);
    if (stat(path.text, &inner.folder) != 0 && errno != ENOENT && errno != ELOOP)
        return IO_FAILURE(error, "read", path.text);
    if (!S_ISDIR(inner.folder.st_mode))
        return add_file(inner.listing, path.text, &inner.folder,
                        S_ISREG(inner.folder.st_mode) ? READ_FOR_TRAINING : SKIP_NO_FILE, error);
    if (path_exists(path_join(path.text, RUN_MARKER).text))
        return add_file(inner.listing, path.text, &inner.folder, SKIP_RUN, error);
    for (const walk *outer = inner.outer; outer; outer = outer->outer)
        if (is_same_file(&outer->folder, &inner.folder))
            return add_file(inner.listing, path.text, &inner.folder,
                            outer->listing ? SKIP_NO_FILE : SKIP_RUN, error);
    return folder_visit(path.text, add_entry, &inner, error);
}

orthic_status data_files_find(const char *path, const char *own_folder, const text_rules *rules,
                              data_files *list, orthic_error *error) {
    listing found = {.reader = {.rules = rules}};
    walk own = {0}, top = {.listing = &found};
    *list = (data_files){.path = path};
    if (stat(path, &top.folder) != 0)
        return IO_FAILURE(error, "read the data", path);
    if (own_folder && stat(own_folder, &own.folder) == 0)
        top.outer = &own;
    if (top.outer && is_same_file(&own.folder, &top.folder))
        return FAIL(error, ORTHIC_INVALID, "data and out are both %s; choose another out", path);
    list->is_folder = S_ISDIR(top.folder.st_mode);
    found.folder_length = list->is_folder ? strlen(path_join(path, "").text) : 0;
    const orthic_status status =
        list->is_folder ? folder_visit(path, add_entry, &top, error)
                        : add_file(&found, path, &top.folder, READ_FOR_TRAINING, error);
    reader_free(&found.reader);
    list->files = (data_file *)found.files.data;
    list->count = found.files.count / (int64_t)sizeof(data_file);
    FOR_EACH_FILE (file, list)
        list->has_shards |= file->kind == FILE_SHARD;
    return status;
}

void data_files_free(data_files *list) {
    FOR_EACH_FILE (file, list)
        free(file->path);
    free(list->files);
    free(list->remarks.data);
}

orthic_status data_files_remark(data_files *list, orthic_error *error, const char *format, ...) {
    char remark[2 * sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remark, sizeof remark, format, arguments);
    va_end(arguments);
    return list->remark_count++ < MAX_REMARKS
               ? buffer_append(&list->remarks, remark, (int64_t)strlen(remark) + 1, error)
               : ORTHIC_OK;
}

int64_t data_files_count(const data_files *list, file_use use, read_counts *sum) {
    int64_t count = 0;
    FOR_EACH_FILE (file, list) {
        count += file->use == use;
        if (file->use == use && sum)
            read_counts_add(sum, &file->counts);
    }
    return count;
}
