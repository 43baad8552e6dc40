/* Token shards as dion and llm.c write them: 256 int32 values of header, then the tokens. */
#pragma once

#include "base/error.h"

/* Tokens in memory: a mapped shard, or the bytes of a text. */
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

orthic_status shard_map(const char *path, token_array *shard, orthic_error *error);
void shard_unmap(const token_array *shard);
