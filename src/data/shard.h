/* Token shards as dion and llm.c write them: 256 int32 values of header, then the tokens. */
#pragma once

#include <sys/stat.h>

#include "files/files.h"

/* Tokens in memory. */
typedef struct {
    const void *tokens;
    int64_t count;
    int token_bytes; /* 1, 2 or 4 */
} token_array;

static inline uint32_t token_at(const token_array *array, int64_t index) {
    return array->token_bytes == 1   ? ((const uint8_t *)array->tokens)[index]
           : array->token_bytes == 2 ? ((const uint16_t *)array->tokens)[index]
                                     : ((const uint32_t *)array->tokens)[index];
}

/* By its first bytes, or else by a name like x_train_01.bin, so that a damaged one is noticed. */
bool shard_is_one(const char *path, const char *start, int64_t count);
bool shard_is_validation(const char *path);

/* It holds no descriptor, since a corpus may have thousands, and no mapping, since truncating the
 * file would then end the process with SIGBUS. */
typedef struct {
    const char *path;
    int64_t count;
    int token_bytes; /* 2 or 4 */
    struct stat info;
} token_shard;

orthic_status shard_open(const char *path, token_shard *shard, orthic_error *error);
/* `offset` and `count` are in bytes of the tokens. A file that has changed since it was opened, or
 * that cannot be read, is ORTHIC_BAD_DATA. */
orthic_status shard_read(const token_shard *shard, int64_t offset, int64_t count, void *bytes,
                         orthic_error *error);

/* Writes NAME_KIND_NUMBER.bin, each of up to `most` tokens. They have hidden names until the end,
 * so that a folder never shows a part of the data. Set the first five fields, and zero the rest. */
typedef struct {
    const char *folder, *name, *kind;
    int64_t most, first_number;
    FILE *stream;
    int64_t shards, published, in_shard, total;
    int token_bytes;
} shard_writer;

orthic_status shard_writer_add(token_array tokens, void *writer, orthic_error *error);
orthic_status shard_writer_close(shard_writer *writer, orthic_error *error);
/* After closing: gives the shards their names. */
orthic_status shard_writer_publish(shard_writer *writer, orthic_error *error);
/* Removes all that it wrote. */
void shard_writer_discard(shard_writer *writer);
