/* The files under a path, what each holds, and what became of it. */
#pragma once

#include "data/rows/reader.h"

typedef enum { SPLIT_NONE, SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST } data_split;

/* What a file is read for, or why it is passed over. */
typedef enum {
    READ_FOR_TRAINING,
    READ_AS_HELD_OUT,
    SKIP_HIDDEN,
    SKIP_RUN,
    SKIP_NO_FILE,
    SKIP_CARD,
    SKIP_METADATA,
    SKIP_SCRIPT,
    SKIP_BINARY,
    SKIP_BESIDE_SHARDS,
    SKIP_NO_ROWS,
    SKIP_OTHER_FORMAT,
    SKIP_COMPRESSED_COPY,
    SKIP_TRAIN_SPLIT,
    SKIP_VALIDATION_SPLIT,
    SKIP_TEST_SPLIT,
    FILE_USE_COUNT
} file_use;

static inline bool is_read(file_use use) { return use <= READ_AS_HELD_OUT; }

typedef struct {
    int64_t documents, empty_rows, bad_rows, bytes;
} read_counts;

static inline void read_counts_add(read_counts *sum, const read_counts *more) {
    sum->documents += more->documents, sum->empty_rows += more->empty_rows;
    sum->bad_rows += more->bad_rows, sum->bytes += more->bytes;
}

typedef struct {
    char *path;
    const char *name; /* the end of that, below the folder */
    file_kind kind;
    const char *compression; /* or NULL */
    int64_t stored_bytes;
    data_split split;
    file_use use;
    read_counts counts;
    bool is_not_utf8;
} data_file;

enum { MAX_REMARKS = 20 };

typedef struct {
    const char *path;
    bool is_folder;
    bool has_shards; /* then nothing else is read */
    data_file *files;
    int64_t count;
    byte_buffer remarks; /* the first MAX_REMARKS for the user, each with a closing zero */
    int64_t remark_count;
} data_files;

/* A file, or all below a folder in sorted order. It does not enter hidden folders, runs, or
 * `own_folder`, which may be NULL. Free the list after a failure too. */
orthic_status data_files_find(const char *path, const char *own_folder, const text_rules *rules,
                              data_files *list, orthic_error *error);
void data_files_free(data_files *list);

orthic_status data_files_remark(data_files *list, orthic_error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* How many files have that use, and what was read of them. `sum` may be NULL. */
int64_t data_files_count(const data_files *list, file_use use, read_counts *sum);

#define FOR_EACH_FILE(file, list) \
    for (data_file *file = (list)->files; file && file < (list)->files + (list)->count; file++)
