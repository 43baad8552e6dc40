/* Prefetching. */
#pragma once

/* The hardware's prefetcher stops at the end of each page. This one may point past an array's end,
 * which is harmless: a prefetch never faults. */
static inline void prefetch_past(const void *place, int64_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)((uintptr_t)place + (uintptr_t)bytes));
}

/* Takes the line from any other core that has read it, so that a store need not wait for that. x86
 * processors from before this instruction pass over it. */
static inline void prefetch_for_writing(const void *place, int64_t bytes) {
#ifdef __x86_64__
    __asm__ volatile("prefetchw (%0,%1)" : : "r"(place), "r"(bytes));
#else
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)((uintptr_t)place + (uintptr_t)bytes), 1);
#endif
}

static inline void prefetch_to_second_cache(const void *place, uintptr_t distance) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)((uintptr_t)place + distance), 0, 2);
}

/* Fetches a range at an even pace while a loop reads other floats. A burst of prefetches would
 * stall that loop instead. */
typedef struct {
    const float *start;
    int64_t done, step; /* in bytes */
} fetch_stream;

/* For a loop that reads `floats` in all, `at_once` at a time. Without a range it stays on `idle`.
 */
static inline fetch_stream fetch_stream_over(float_range range, const float *idle, int64_t floats,
                                             int64_t at_once) {
    if (range.count == 0)
        return (fetch_stream){.start = idle};
    const int64_t bytes = ceil_div(
        range.count * (int64_t)sizeof(float) * min_i64(at_once, LINE_FLOATS), max_i64(floats, 1));
    return (fetch_stream){.start = range.start, .step = min_i64(bytes, CACHE_LINE)};
}

ALWAYS_INLINE void fetch_lines(fetch_stream *stream, int64_t at_once) {
    UNROLL
    for (int64_t i = 0; i < at_once; i += LINE_FLOATS, stream->done += stream->step)
        prefetch_past(stream->start, stream->done);
}

/* Fetches a product's upcoming blocks, an equal part before each of its tiles. */
typedef struct {
    upcoming_block blocks[2];
    int64_t rows_per_tile[2];
} upcoming_fetch;

static inline upcoming_fetch upcoming_fetch_of(const block_product *p, int64_t mr, int64_t nr) {
    upcoming_fetch fetch = {.blocks = {p->upcoming[0], p->upcoming[1]}};
    for (int i = 0; i < 2; i++)
        if (fetch.blocks[i].rows > 0)
            fetch.rows_per_tile[i] =
                ceil_div(fetch.blocks[i].rows, ceil_div(p->m, mr) * ceil_div(p->n, nr));
    return fetch;
}

static inline void fetch_rows(upcoming_block *block, int64_t rows) {
    for (; rows > 0 && block->rows > 0; rows--, block->rows--, block->start += block->stride) {
        for (int64_t i = 0; i < block->bytes; i += CACHE_LINE)
            __builtin_prefetch(block->start + i, 0, 2);
        __builtin_prefetch(block->start + block->bytes - 1, 0, 2);
    }
}

static inline void fetch_upcoming(upcoming_fetch *fetch) {
    fetch_rows(&fetch->blocks[0], fetch->rows_per_tile[0]);
    fetch_rows(&fetch->blocks[1], fetch->rows_per_tile[1]);
}

/* Walks through an upcoming block a cache line at a time, from inside a loop of multiply-adds.
 * A burst between two tiles would stall both. Addresses are integers, since it may pass the end. */
typedef struct {
    uintptr_t at, row_end;
    uintptr_t bytes, stride; /* of the block's rows */
    uintptr_t end;           /* of its last row */
} line_cursor;

static inline line_cursor line_cursor_over(const upcoming_block *block) {
    const uintptr_t start = (uintptr_t)block->start, stride = (uintptr_t)block->stride,
                    bytes = (uintptr_t)block->bytes + (start | stride) % CACHE_LINE;
    if (block->rows == 0)
        return (line_cursor){0};
    return (line_cursor){.at = start,
                         .row_end = start + bytes,
                         .bytes = bytes,
                         .stride = stride,
                         .end = start + bytes + (uintptr_t)(block->rows - 1) * stride};
}

static inline bool has_lines_left(const line_cursor *cursor) { return cursor->at < cursor->end; }

ALWAYS_INLINE void fetch_next_line(line_cursor *cursor) {
    prefetch_to_second_cache(NULL, cursor->at);
    cursor->at += CACHE_LINE;
    const bool wraps = cursor->at >= cursor->row_end;
    cursor->row_end += wraps ? cursor->stride : 0;
    cursor->at = wraps ? cursor->row_end - cursor->bytes : cursor->at;
}
