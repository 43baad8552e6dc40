#include "files/input.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/number_text.h"
#include "base/sizes.h"

enum { STORED_BLOCK_BYTES = 64 << 10, FREE_EXPANSION_BYTES = 256 << 20, MAX_EXPANSION = 1000 };

static const struct {
    int code;
    const char *name;
} filters[] = {{ARCHIVE_FILTER_ZSTD, "zstd"},
               {ARCHIVE_FILTER_XZ, "xz"},
               {ARCHIVE_FILTER_BZIP2, "bzip2"},
               {ARCHIVE_FILTER_LZ4, "lz4"}};

path_text path_uncompressed(const char *path) {
    static const char *const extensions[] = {".gz", ".gzip", ".zst", ".zstd",
                                             ".xz", ".bz2",  ".lz4"};
    path_text bare = path_join("", path);
    for (int i = 0; i < COUNT_OF(extensions); i++)
        if (path_has_extension(bare.text, extensions[i]))
            *strrchr(bare.text, '.') = '\0';
    return bare;
}

static bool has_failed(const input_stream *input) { return input->read_errno || input->gzip_fault; }

/* zlib takes gzip and passes all else through. libarchive would not verify gzip's checksum, and so
 * would turn a damaged file into wrong text. */
static la_ssize_t read_stored(struct archive *archive, void *user, const void **block) {
    (void)archive;
    input_stream *input = user;
    const int got = gzread(input->gzip, input->stored.data, STORED_BLOCK_BYTES), cause = errno;
    int fault;
    const char *message = gzerror(input->gzip, &fault);
    *block = input->stored.data, input->passed_bytes += max_i64(got, 0);
    if (fault == Z_ERRNO || fault == Z_MEM_ERROR)
        input->read_errno = fault == Z_ERRNO ? cause : ENOMEM;
    else if (fault != Z_OK) /* its message starts with the descriptor */
        input->gzip_fault = strchr(message, ' ') + 1;
    else if (got == 0 && !gzdirect(input->gzip) && read(input->file, &(char){0}, 1) > 0)
        input->gzip_fault = "other data follows its last gzip member";
    const int64_t offset = gzoffset(input->gzip); /* a pipe has none */
    input->stored_bytes = offset >= 0 ? offset : input->stored_bytes + max_i64(got, 0);
    return has_failed(input) ? -1 : got;
}

static orthic_status refuse(const input_stream *input, orthic_error *error) {
    if (input->read_errno == ENOMEM)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", input->path);
    if (input->read_errno) {
        errno = input->read_errno;
        return IO_FAILURE(error, "read", input->path);
    }
    const char *cause =
        input->gzip_fault ? input->gzip_fault : archive_error_string(input->archive);
    return FAIL(error, archive_errno(input->archive) == ENOMEM ? ORTHIC_NO_MEMORY : ORTHIC_BAD_DATA,
                "cannot decompress %s: %s%s", input->path, cause ? cause : "it is damaged",
                cause && strstr(cause, "Frame requires too much memory")
                    ? "; pipe it in with zstd -dc --long=31"
                    : "");
}

static orthic_status start_archive(input_stream *input, orthic_error *error) {
    TRY(buffer_reserve(&input->stored, STORED_BLOCK_BYTES, error));
    struct archive *archive = input->archive = archive_read_new();
    input->gzip = gzdopen(input->file, "rb");
    if (!archive || !input->gzip)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to read %s", input->path);
    gzbuffer(input->gzip, STORED_BLOCK_BYTES / 4);
    for (int i = 0; i < COUNT_OF(filters); i++)
        archive_read_support_filter_by_code(archive, filters[i].code);
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    if (archive_read_open(archive, input, NULL, read_stored, NULL) != ARCHIVE_OK)
        return refuse(input, error);
    struct archive_entry *entry;
    const int found = archive_read_next_header(archive, &entry);
    input->has_ended = found == ARCHIVE_EOF;
    if (has_failed(input) || (found != ARCHIVE_OK && found != ARCHIVE_EOF))
        return refuse(input, error);
    input->compression = gzdirect(input->gzip) ? NULL : "gzip";
    for (int i = 0; i < COUNT_OF(filters); i++)
        if (archive_filter_code(archive, 0) == filters[i].code)
            input->compression = filters[i].name;
    return ORTHIC_OK;
}

orthic_status input_open(input_stream *input, const char *path, bool decompress,
                         orthic_error *error) {
    *input = (input_stream){.file = open(path, O_RDONLY | O_CLOEXEC)};
    if (input->file < 0)
        return IO_FAILURE(error, "read", path);
    input->path = path;
    return decompress ? start_archive(input, error) : ORTHIC_OK;
}

void input_close(input_stream *input) {
    if (!input->path)
        return;
    archive_read_free(input->archive);
    if (input->gzip)
        gzclose_r(input->gzip);
    else
        close(input->file);
    free(input->stored.data);
    *input = (input_stream){0};
}

orthic_status check_expansion(const char *path, int64_t stored_bytes, int64_t bytes,
                              orthic_error *error) {
    if (bytes <= max_i64(FREE_EXPANSION_BYTES, size_mul(stored_bytes, MAX_EXPANSION)))
        return ORTHIC_OK;
    return FAIL(error, ORTHIC_BAD_DATA,
                "%s expands to over %d times its size and over %s, which is the limit; if that is "
                "meant, store it uncompressed",
                path, MAX_EXPANSION, bytes_text(FREE_EXPANSION_BYTES).text);
}

orthic_status input_read(input_stream *input, int64_t count, byte_buffer *to, orthic_error *error) {
    TRY(buffer_reserve(to, count, error));
    while (count > 0 && !input->has_ended) {
        char *place = to->data + to->count;
        const ssize_t got = input->archive ? archive_read_data(input->archive, place, (size_t)count)
                                           : read(input->file, place, (size_t)count);
        if (got < 0 && !input->archive)
            return IO_FAILURE(error, "read", input->path);
        if (got < 0 || has_failed(input))
            return refuse(input, error);
        if (got == 0 && input->archive &&
            archive_filter_bytes(input->archive, -1) < input->passed_bytes)
            return FAIL(error, ORTHIC_BAD_DATA,
                        "cannot decompress %s: other data follows its last stream", input->path);
        input->has_ended = got == 0, input->bytes += got, count -= got;
        to->data[to->count += got] = '\0';
    }
    return input->compression
               ? check_expansion(input->path, input->stored_bytes, input->bytes, error)
               : ORTHIC_OK;
}
