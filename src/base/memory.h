/* Aligned allocation, and arenas that are sized first and allocated once. */
#pragma once

#include "base/number_text.h"
#include "base/sizes.h"
#include "orthic/base.h"

enum { CACHE_LINE = 64, LINE_FLOATS = CACHE_LINE / sizeof(float), HUGE_PAGE = 2 << 20 };

/* Uninitialised, aligned to a cache line, on huge pages if large; NULL on failure. Use free(). */
void *memory_allocate(int64_t bytes);

/* Hands freed memory back to the system, where the C library would keep it. */
void memory_trim(void);

/* Hands the whole pages of a range back to the system. Its contents are then undefined. */
void memory_discard(void *start, int64_t bytes);

/* Prefetches the start of a row. The hardware's prefetcher does the rest of a long one. */
static inline void prefetch_floats(const float *row, int64_t count) {
    for (int64_t i = 0; i < min_i64(count, 8 * (int64_t)LINE_FLOATS); i += LINE_FLOATS)
        __builtin_prefetch(row + i);
}

/* Records that `bytes` for `purpose` could not be had; returns ORTHIC_NO_MEMORY. */
#define OUT_OF_MEMORY(error, bytes, purpose) \
    (memory_failure(error, bytes, purpose), ORTHIC_NO_MEMORY)
void memory_failure(orthic_error *error, int64_t bytes, const char *purpose);

/* A layout function runs twice: on an arena with no base to learn the size, then on memory. */
typedef struct {
    char *base;
    int64_t used;
} arena;

static inline void *arena_take(arena *from, int64_t count, int64_t element_bytes) {
    void *start = from->base ? from->base + from->used : NULL;
    int64_t end = size_add(size_add(from->used, size_mul(count, element_bytes)), CACHE_LINE - 1);
    from->used = end - end % CACHE_LINE;
    return start;
}

static inline float *arena_floats(arena *from, int64_t rows, int64_t cols) {
    return arena_take(from, size_mul(rows, cols), sizeof(float));
}

/* Memory that only grows, and keeps no contents when it does. */
typedef struct {
    void *data;
    int64_t bytes;
} scratch_buffer;

orthic_status scratch_reserve(scratch_buffer *buffer, int64_t bytes, orthic_error *error);
