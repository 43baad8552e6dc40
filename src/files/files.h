/* Paths, folders, and writes that survive a crash. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* A path that does not fit is cut to a length that the system refuses, so it names no other file.
 */
typedef struct {
    char text[4100];
} path_text;
path_text path_join(const char *folder, const char *name);
const char *path_name(const char *path);
/* `name` in the folder that holds the file `path`. */
path_text path_beside(const char *path, const char *name);

/* In any case of letters. `extension` includes the dot. */
bool path_has_extension(const char *path, const char *extension);

bool path_exists(const char *path);
/* It exists, or is a link that leads nowhere. */
bool path_is_taken(const char *path);
bool path_is_folder(const char *path);
/* A pipe or a device: it exists, is neither a file nor a folder, and can be read only once. */
bool path_is_pipe(const char *path);
/* Of a file, or of all in a folder. Links are not followed, and what cannot be read is 0. */
int64_t path_bytes(const char *path);

/* "cannot VERB PATH: what errno says". */
#define IO_FAILURE(error, verb, path) (io_failure(error, verb, path), ORTHIC_IO)
void io_failure(orthic_error *error, const char *verb, const char *path);

/* Bytes on the heap, followed by a zero. Start from {0}, and free() `data`. */
typedef struct {
    char *data;
    int64_t count, capacity;
} byte_buffer;
orthic_status buffer_reserve(byte_buffer *buffer, int64_t more, orthic_error *error);
orthic_status buffer_append(byte_buffer *buffer, const void *bytes, int64_t count,
                            orthic_error *error);
orthic_status buffer_append_text(byte_buffer *buffer, const char *text, orthic_error *error);
void buffer_drop_start(byte_buffer *buffer, int64_t count);
/* Empties it, and frees its memory if that has grown beyond `most` bytes. */
void buffer_reuse(byte_buffer *buffer, int64_t most);
/* Appends all of a file or a pipe; more than `limit` bytes are an error. */
orthic_status buffer_append_file(byte_buffer *buffer, const char *path, int64_t limit,
                                 orthic_error *error);

/* Refuses the few lines that Git LFS leaves in place of a file. */
orthic_status check_not_pointer(const char *path, const char *start, int64_t count,
                                orthic_error *error);

/* Has `write` fill a temporary file, which is synced and renamed over `path`. After any failure
 * `path` is as it was. Failed writes to the stream are noticed here. */
typedef void write_function(FILE *stream, const void *argument);
orthic_status file_replace(const char *path, write_function *write, const void *argument,
                           orthic_error *error);
orthic_status file_replace_bytes(const char *path, const void *bytes, int64_t count,
                                 orthic_error *error);

/* The two halves of file_replace, for a file that must appear after another. Once it is staged,
 * commit or discard it. `path` must outlive it. */
typedef struct {
    const char *path;
    path_text temporary;
    bool is_in_place; /* a device, a pipe or a link is written through, not replaced */
} staged_file;
orthic_status file_stage(const char *path, write_function *write, const void *argument,
                         staged_file *file, orthic_error *error);
orthic_status file_commit(const staged_file *file, orthic_error *error);
void file_discard(const staged_file *file);

orthic_status file_copy(const char *from, const char *to, orthic_error *error);

/* Renames, and syncs the folder of the new name. */
orthic_status path_rename(const char *from, const char *to, orthic_error *error);
/* Removes a file, or a folder with all in it. Links are not followed; absence is no error. */
orthic_status path_remove(const char *path, orthic_error *error);
/* Makes the folders on the way too. */
orthic_status folder_create(const char *path, orthic_error *error);

/* Creates the folder, and waits until no other process holds it: writers stage their files under
 * fixed names. Close `lock`, which a kill does too. A file system without locks is no error. */
orthic_status folder_lock(const char *path, int *lock, orthic_error *error);

/* Calls `visit` with each name but . and .., in the order of their bytes, until one fails. */
typedef orthic_status name_function(const char *folder, const char *name, void *argument,
                                    orthic_error *error);
orthic_status folder_visit(const char *folder, name_function *visit, void *argument,
                           orthic_error *error);
