#include "data/shard.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/sizes.h"

enum { HEADER_BYTES = 1024, GPT2_MAGIC = 20240520, LLAMA3_MAGIC = 20240801, QUIZ_MAGIC = 20240522 };

static bool name_has_word(const char *path, const char *word) {
    const char *name = path_name(path);
    for (const char *at = strstr(name, word); at; at = strstr(at + 1, word))
        if ((at == name || !isalpha((unsigned char)at[-1])) &&
            !isalpha((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

bool shard_is_validation(const char *path) {
    return name_has_word(path, "val") || name_has_word(path, "valid") ||
           name_has_word(path, "validation");
}

bool shard_is_one(const char *path, const char *start, int64_t count) {
    int32_t magic = 0;
    if (count >= (int64_t)sizeof magic)
        memcpy(&magic, start, sizeof magic);
    const char *extension = strrchr(path_name(path), '.');
    return magic == GPT2_MAGIC || magic == LLAMA3_MAGIC ||
           (magic != QUIZ_MAGIC && extension && strcmp(extension, ".bin") == 0 &&
            (name_has_word(path, "train") || shard_is_validation(path)));
}

static orthic_status read_header(int file, token_shard *shard, orthic_error *error) {
    struct {
        int32_t magic, version, count;
    } header = {0};
    const char *path = shard->path;
    if (fstat(file, &shard->info) != 0 || read(file, &header, sizeof header) < 0)
        return IO_FAILURE(error, "read", path);
    if (shard->info.st_size < HEADER_BYTES)
        return FAIL(error, ORTHIC_BAD_DATA, "the shard %s is truncated: it ends inside its header",
                    path);
    if (!(header.magic == GPT2_MAGIC && header.version == 1) &&
        !(header.magic == LLAMA3_MAGIC && header.version == 7))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "%s starts with %d, %d, but a token shard starts with %d, 1 or %d, 7", path,
                    header.magic, header.version, GPT2_MAGIC, LLAMA3_MAGIC);
    shard->count = header.count, shard->token_bytes = header.magic == GPT2_MAGIC ? 2 : 4;
    const int64_t held = (shard->info.st_size - HEADER_BYTES) / shard->token_bytes;
    if (shard->info.st_size != HEADER_BYTES + shard->count * shard->token_bytes)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the shard %s is %s: its header counts %d tokens, and it holds %" PRId64, path,
                    held < header.count ? "truncated" : "too long", header.count, held);
    return ORTHIC_OK;
}

orthic_status shard_open(const char *path, token_shard *shard, orthic_error *error) {
    *shard = (token_shard){.path = path};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return IO_FAILURE(error, "read", path);
    const orthic_status status = read_header(file, shard, error);
    close(file);
    return status;
}

static const char *read_unchanged(int file, const token_shard *shard, int64_t offset, int64_t count,
                                  void *bytes) {
    struct stat now;
    const ssize_t got = pread(file, bytes, (size_t)count, HEADER_BYTES + offset);
    if (got < 0 || fstat(file, &now) != 0)
        return strerror(errno);
    if (got < count || now.st_size < shard->info.st_size)
        return "it was truncated";
    /* A new time alone is no change: people touch files to keep them from being purged. */
    const bool is_other = now.st_ino != shard->info.st_ino && now.st_mtime != shard->info.st_mtime;
    return is_other || now.st_size != shard->info.st_size ? "it was replaced" : NULL;
}

orthic_status shard_read(const token_shard *shard, int64_t offset, int64_t count, void *bytes,
                         orthic_error *error) {
    const int file = open(shard->path, O_RDONLY | O_CLOEXEC);
    const char *cause =
        file < 0 ? strerror(errno) : read_unchanged(file, shard, offset, count, bytes);
    if (file >= 0)
        close(file);
    return cause ? FAIL(error, ORTHIC_BAD_DATA, "cannot read the shard %s: %s", shard->path, cause)
                 : ORTHIC_OK;
}

static path_text shard_path(const shard_writer *w, int64_t index, bool is_hidden) {
    char name[256];
    snprintf(name, sizeof name, "%s%.200s_%s_%06" PRId64 ".%s", is_hidden ? "." : "", w->name,
             w->kind, w->first_number + index, is_hidden ? "partial" : "bin");
    return path_join(w->folder, name);
}

static bool write_header(const shard_writer *w) {
    const bool is_short = w->token_bytes == 2;
    const int32_t header[HEADER_BYTES / sizeof(int32_t)] = {is_short ? GPT2_MAGIC : LLAMA3_MAGIC,
                                                            is_short ? 1 : 7, (int32_t)w->in_shard};
    return fseek(w->stream, 0, SEEK_SET) == 0 && fwrite(header, sizeof header, 1, w->stream) == 1;
}

static orthic_status write_failure(const shard_writer *w, orthic_error *error) {
    return IO_FAILURE(error, "write", shard_path(w, w->shards - 1, false).text);
}

orthic_status shard_writer_close(shard_writer *w, orthic_error *error) {
    if (!w->stream)
        return ORTHIC_OK;
    const bool is_whole =
        write_header(w) && fflush(w->stream) == 0 && fsync(fileno(w->stream)) == 0;
    const orthic_status status = is_whole ? ORTHIC_OK : write_failure(w, error);
    fclose(w->stream);
    w->stream = NULL, w->in_shard = 0;
    return status;
}

orthic_status shard_writer_add(token_array tokens, void *writer, orthic_error *error) {
    shard_writer *w = writer;
    w->token_bytes = tokens.token_bytes;
    for (int64_t done = 0; done < tokens.count;) {
        if (!w->stream) {
            w->stream = fopen(shard_path(w, w->shards++, true).text, "wbe");
            if (!w->stream || !write_header(w))
                return write_failure(w, error);
        }
        const int64_t count = min_i64(tokens.count - done, w->most - w->in_shard);
        if (fwrite((const char *)tokens.tokens + done * w->token_bytes, (size_t)w->token_bytes,
                   (size_t)count, w->stream) != (size_t)count)
            return write_failure(w, error);
        done += count, w->in_shard += count, w->total += count;
        if (w->in_shard == w->most)
            TRY(shard_writer_close(w, error));
    }
    return ORTHIC_OK;
}

orthic_status shard_writer_publish(shard_writer *w, orthic_error *error) {
    for (; w->published < w->shards; w->published++)
        TRY(path_rename(shard_path(w, w->published, true).text,
                        shard_path(w, w->published, false).text, error));
    return ORTHIC_OK;
}

void shard_writer_discard(shard_writer *w) {
    if (w->stream)
        fclose(w->stream);
    w->stream = NULL;
    for (int64_t i = 0; i < w->shards; i++)
        unlink(shard_path(w, i, i >= w->published).text);
}
