/* Finds the files of a corpus, and what kind each is. */
#pragma once

#include "formats/run_layout.h"

typedef enum { FILE_TEXT, FILE_SHARD, FILE_BINARY, FILE_KIND_COUNT } file_kind;

typedef struct {
    char *path;
    file_kind kind;
} data_file;

typedef struct {
    data_file *files;
    int64_t count, count_of[FILE_KIND_COUNT];
    bool is_folder;
} data_files;

/* A file, or all below a folder in sorted order, without hidden names and run folders.
 * `own_folder` may be NULL; it is left out too. Free the list after a failure as well. */
orthic_status data_files_find(const char *path, const char *own_folder, data_files *list,
                              orthic_error *error);
void data_files_free(data_files *list);
