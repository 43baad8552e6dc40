#include "files/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

static path_text concatenated(const char *first, const char *second, const char *third) {
    path_text path;
    if (snprintf(path.text, sizeof path.text, "%s%s%s", first, second, third) < 0)
        path.text[0] = '\0';
    return path;
}

path_text path_join(const char *folder, const char *name) {
    const size_t length = strlen(folder);
    return concatenated(folder, length > 0 && folder[length - 1] != '/' ? "/" : "", name);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

path_text path_beside(const char *path, const char *name) {
    path_text folder = path_join("", path);
    folder.text[path_name(folder.text) - folder.text] = '\0';
    return path_join(folder.text, name);
}

bool path_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path_name(path), '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool path_exists(const char *path) { return access(path, F_OK) == 0; }

bool path_is_taken(const char *path) { return lstat(path, &(struct stat){0}) == 0; }

bool path_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool path_is_pipe(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
}

void io_failure(orthic_error *error, const char *verb, const char *path) {
    error_set(error, ORTHIC_IO, "cannot %s %.800s: %s", verb, path, strerror(errno));
}

orthic_status buffer_reserve(byte_buffer *buffer, int64_t more, orthic_error *error) {
    const int64_t needed = size_add(buffer->count, size_add(more, 1));
    if (needed <= buffer->capacity)
        return ORTHIC_OK;
    const int64_t capacity = max_i64(needed, buffer->capacity + buffer->capacity / 2);
    char *grown = realloc(buffer->data, (size_t)capacity);
    if (!grown)
        return OUT_OF_MEMORY(error, capacity, "reading");
    buffer->data = grown, buffer->capacity = capacity;
    grown[buffer->count] = '\0';
    return ORTHIC_OK;
}

orthic_status buffer_append(byte_buffer *buffer, const void *bytes, int64_t count,
                            orthic_error *error) {
    TRY(buffer_reserve(buffer, count, error));
    memcpy(buffer->data + buffer->count, bytes, (size_t)count);
    buffer->data[buffer->count += count] = '\0';
    return ORTHIC_OK;
}

orthic_status buffer_append_text(byte_buffer *buffer, const char *text, orthic_error *error) {
    return buffer_append(buffer, text, (int64_t)strlen(text), error);
}

void buffer_drop_start(byte_buffer *buffer, int64_t count) {
    buffer->count -= count;
    if (count > 0)
        memmove(buffer->data, buffer->data + count, (size_t)buffer->count + 1);
}

void buffer_reuse(byte_buffer *buffer, int64_t most) {
    buffer->count = 0;
    if (buffer->capacity > most) {
        free(buffer->data);
        *buffer = (byte_buffer){0};
    }
}

static orthic_status append_all(byte_buffer *buffer, int file, const char *path, int64_t limit,
                                orthic_error *error) {
    enum { CHUNK = 1 << 16 };
    const int64_t start = buffer->count;
    struct stat info;
    int64_t size = fstat(file, &info) == 0 ? info.st_size : 0;
    for (; size <= limit; size = max_i64(size, buffer->count - start)) {
        TRY(buffer_reserve(buffer, size - (buffer->count - start) + CHUNK, error));
        const int64_t room = min_i64(buffer->capacity - buffer->count - 1, 1 << 30);
        const ssize_t got = read(file, buffer->data + buffer->count, (size_t)room);
        if (got == 0)
            return ORTHIC_OK;
        if (got < 0) /* also if a signal ends the wait on a pipe */
            return IO_FAILURE(error, "read", path);
        buffer->data[buffer->count += got] = '\0';
    }
    return FAIL(error, ORTHIC_BAD_DATA, "%s is too large: there is room for %s", path,
                bytes_text(limit).text);
}

orthic_status buffer_append_file(byte_buffer *buffer, const char *path, int64_t limit,
                                 orthic_error *error) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return IO_FAILURE(error, "read", path);
    const orthic_status status = append_all(buffer, file, path, limit, error);
    close(file);
    return status;
}

orthic_status check_not_pointer(const char *path, const char *start, int64_t count,
                                orthic_error *error) {
    static const char mark[] = "version https://git-lfs";
    if (count >= (int64_t)strlen(mark) && memcmp(start, mark, strlen(mark)) == 0)
        return FAIL(
            error, ORTHIC_BAD_DATA,
            "%s is a Git LFS pointer, not the file itself; run 'git lfs pull' in its folder", path);
    return ORTHIC_OK;
}

/* Some file systems cannot sync a folder; the rename has happened all the same. */
static void sync_folder_of(const char *path) {
    const int file = open(path_beside(path, ".").text, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        fsync(file);
        close(file);
    }
}

orthic_status path_rename(const char *from, const char *to, orthic_error *error) {
    if (rename(from, to) != 0)
        return IO_FAILURE(error, "write", to);
    sync_folder_of(to);
    return ORTHIC_OK;
}

void file_discard(const staged_file *file) {
    if (!file->is_in_place)
        unlink(file->temporary.text);
}

orthic_status file_stage(const char *path, write_function *write, const void *argument,
                         staged_file *file, orthic_error *error) {
    struct stat info;
    const bool in_place = lstat(path, &info) == 0 && !S_ISREG(info.st_mode);
    *file = (staged_file){.path = path,
                          .temporary = concatenated(path, in_place ? "" : ".partial", ""),
                          .is_in_place = in_place};
    FILE *stream = fopen(file->temporary.text, "wbe");
    if (!stream)
        return IO_FAILURE(error, "write", path);
    write(stream, argument);
    orthic_status status = ORTHIC_OK;
    if (fflush(stream) != 0 || ferror(stream) || (!in_place && fsync(fileno(stream)) != 0))
        status = IO_FAILURE(error, "write", path);
    if (fclose(stream) != 0 && status == ORTHIC_OK)
        status = IO_FAILURE(error, "write", path);
    if (status != ORTHIC_OK)
        file_discard(file);
    return status;
}

orthic_status file_commit(const staged_file *file, orthic_error *error) {
    const orthic_status status =
        file->is_in_place ? ORTHIC_OK : path_rename(file->temporary.text, file->path, error);
    if (status != ORTHIC_OK)
        file_discard(file);
    return status;
}

orthic_status file_replace(const char *path, write_function *write, const void *argument,
                           orthic_error *error) {
    staged_file file;
    TRY(file_stage(path, write, argument, &file, error));
    return file_commit(&file, error);
}

static void write_buffer(FILE *stream, const void *argument) {
    const byte_buffer *buffer = argument;
    if (buffer->count > 0)
        fwrite(buffer->data, 1, (size_t)buffer->count, stream);
}

orthic_status file_replace_bytes(const char *path, const void *bytes, int64_t count,
                                 orthic_error *error) {
    return file_replace(path, write_buffer, &(byte_buffer){.data = (char *)bytes, .count = count},
                        error);
}

static void write_copy(FILE *stream, const void *argument) {
    FILE *const *source = argument;
    char chunk[1 << 14];
    for (size_t count = sizeof chunk; count == sizeof chunk;) {
        count = fread(chunk, 1, sizeof chunk, *source);
        fwrite(chunk, 1, count, stream);
    }
}

orthic_status file_copy(const char *from, const char *to, orthic_error *error) {
    FILE *source = fopen(from, "rbe");
    if (!source)
        return IO_FAILURE(error, "read", from);
    orthic_status status = file_replace(to, write_copy, (const void *)&source, error);
    if (status == ORTHIC_OK && ferror(source))
        status = IO_FAILURE(error, "read", from);
    fclose(source);
    return status;
}

static orthic_status remove_entry(const char *folder, const char *name, void *argument,
                                  orthic_error *error) {
    (void)argument;
    return path_remove(path_join(folder, name).text, error);
}

orthic_status path_remove(const char *path, orthic_error *error) {
    struct stat info;
    if (lstat(path, &info) == 0 && S_ISDIR(info.st_mode))
        TRY(folder_visit(path, remove_entry, NULL, error));
    return remove(path) == 0 || errno == ENOENT ? ORTHIC_OK : IO_FAILURE(error, "remove", path);
}

static orthic_status add_bytes(const char *folder, const char *name, void *sum,
                               orthic_error *error) {
    (void)error;
    *(int64_t *)sum += path_bytes(path_join(folder, name).text);
    return ORTHIC_OK;
}

int64_t path_bytes(const char *path) {
    struct stat info;
    int64_t sum = 0;
    if (lstat(path, &info) != 0)
        return 0;
    if (S_ISDIR(info.st_mode))
        folder_visit(path, add_bytes, &sum, NULL);
    return S_ISREG(info.st_mode) ? info.st_size : sum;
}

orthic_status folder_create(const char *path, orthic_error *error) {
    path_text start = path_join(path, "");
    for (char *slash = start.text; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (!path_is_folder(start.text) && mkdir(start.text, 0777) != 0) {
            const int cause = errno;
            if (path_is_folder(start.text)) /* another process made it meanwhile */
                continue;
            errno = cause == EEXIST ? ENOTDIR : cause;
            return IO_FAILURE(error, "create the folder", path);
        }
    }
    return ORTHIC_OK;
}

orthic_status folder_lock(const char *path, int *lock, orthic_error *error) {
    TRY(folder_create(path, error));
    *lock = open(path, O_RDONLY | O_CLOEXEC);
    if (*lock < 0)
        return IO_FAILURE(error, "open", path);
    if (flock(*lock, LOCK_EX) == 0 || errno != EINTR)
        return ORTHIC_OK;
    close(*lock);
    return FAIL(error, ORTHIC_INTERRUPTED, "stopped while another process was writing in %s", path);
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

orthic_status folder_visit(const char *folder, name_function *visit, void *argument,
                           orthic_error *error) {
    struct dirent **entries;
    const int count = scandir(folder, &entries, NULL, by_bytes);
    if (count < 0)
        return IO_FAILURE(error, "read", folder);
    orthic_status status = ORTHIC_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == ORTHIC_OK && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            status = visit(folder, name, argument, error);
        free(entries[i]);
    }
    free((void *)entries);
    return status;
}
