#include "support/folders.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"

static char root[] = "/tmp/orthic-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_root(void) { nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

void enter_fresh_folder(void) {
    static int folders;
    if (folders == 0) {
        assert_non_null(mkdtemp(root));
        atexit(remove_root);
    }
    char path[64];
    snprintf(path, sizeof path, "%s/%d", root, folders++);
    assert_true(mkdir(path, 0777) == 0 && chdir(path) == 0);
}

void write_bytes(const char *path, const void *bytes, size_t count) {
    char folder[256];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

void write_text(const char *path, const char *text) { write_bytes(path, text, strlen(text)); }

char *read_bytes(const char *path, size_t *count) {
    struct stat info;
    if (stat(path, &info) != 0)
        fail_msg("%s does not exist", path);
    char *bytes = guarded_bytes(info.st_size + 1);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(bytes, 1, (size_t)info.st_size, file), info.st_size);
    fclose(file);
    if (count)
        *count = (size_t)info.st_size;
    return bytes;
}

bool exists(const char *path) { return access(path, F_OK) == 0; }

bool same_contents(const char *path, const char *other) {
    size_t count, other_count;
    const char *bytes = read_bytes(path, &count), *other_bytes = read_bytes(other, &other_count);
    return count == other_count && memcmp(bytes, other_bytes, count) == 0;
}

void flip_byte(const char *path, long offset_from_end) {
    size_t count;
    char *bytes = read_bytes(path, &count);
    bytes[(long)count - offset_from_end] ^= 1;
    write_bytes(path, bytes, count);
}

void write_corpus(const char *path, size_t bytes) {
    static const char *const words[] = {"the cat ", "a dog ", "sleeps ", "runs home.\n"};
    char *text = guarded_bytes((int64_t)bytes + 16);
    for (size_t used = 0; used < bytes;)
        used += (size_t)snprintf(text + used, 16, "%s", words[random_bits(1, used) % 4]);
    write_bytes(path, text, bytes);
}

void write_shard(const char *path, int token_bytes, int32_t count, int32_t modulus) {
    const int64_t bytes = 1024 + (int64_t)count * token_bytes;
    char *shard = guarded_bytes(bytes);
    const int32_t header[] = {token_bytes == 2 ? 20240520 : 20240801, token_bytes == 2 ? 1 : 7,
                              count};
    memcpy(shard, header, sizeof header);
    for (int64_t i = 0; i < count; i++)
        memcpy(shard + 1024 + i * token_bytes, &(int32_t){(int32_t)(i % modulus)},
               (size_t)token_bytes);
    write_bytes(path, shard, (size_t)bytes);
}
