/* The register tile of float32, and the loops over it. A tile broadcasts A and loads vectors of B,
 * so A may have any strides and B needs contiguous rows. */
#pragma once

#include <string.h>

#include "kernels/gemm/epilogue.h"

/* What a tile does beside its multiply-adds, which hide the cost. */
typedef enum {
    NO_SIDE_WORK,
    PACKS,   /* copies its part of a transposed A to a_buffer, and fetches the upcoming part */
    FETCHES, /* moves its stream on */
    FETCHES_BLOCK, /* moves its cursor on, once in FETCH_STEPS steps */
} tile_side_work;

/* About a hundred cycles with AVX2 and AVX-512. */
enum { FETCH_STEPS = TILE_COLS >= 64 ? 4 : 16 };

/* Strides that are constants take no registers, and no additions in the loop. */
typedef enum {
    ANY_STRIDES,
    A_BY_ROWS,    /* with a packed B, like the next */
    A_BY_COLUMNS, /* in a_buffer */
} tile_strides;

/* All fields are meant to be constants at each call. */
typedef struct {
    int rows, vectors;
    bool is_ragged;
    tile_side_work side_work;
    tile_strides strides;
} tile_kind;

/* In bytes, from a tile's first row of a transposed A to its last row in the upcoming block. */
static inline uintptr_t distance_to_upcoming(const block_product *p) {
    const char *upcoming = p->upcoming[0].start;
    return upcoming ? (uintptr_t)upcoming - (uintptr_t)p->a + (TILE_ROWS - 1) * sizeof(float) : 0;
}

ALWAYS_INLINE void gather_step(float *copy, const float *a, uintptr_t to_upcoming) {
    prefetch_to_second_cache(a, to_upcoming);
    memcpy(copy, a, TILE_ROWS * sizeof(float));
}

enum { HALF_ROWS = TILE_ROWS / 2 };

/* One step of the sum. lower_a is HALF_ROWS rows below a, so that two offsets reach all rows. */
ALWAYS_INLINE void add_step(tile_kind kind, const float *a, const float *lower_a, int64_t a_row,
                            const float *b, int lanes, vf sums[TILE_ROWS][TILE_VECTORS]) {
    const int rows = kind.rows, vectors = kind.vectors;
    vf b_row[TILE_VECTORS];
    EACH_VECTOR (j)
        b_row[j] = kind.is_ragged ? vf_load_part(b, lanes) : vf_load(b + j * VF_LANES);
    EACH_ROW (i) {
        const vf factor = vf_splat((i < HALF_ROWS ? a : lower_a)[i % HALF_ROWS * a_row]);
        EACH_VECTOR (j)
            sums[i][j] = vf_before_loads(vf_fma(factor, b_row[j], sums[i][j]));
    }
}

ALWAYS_INLINE void tile(const block_product *p, const tile_place *at, tile_kind kind) {
    const int rows = kind.rows, vectors = kind.vectors,
              lanes = kind.is_ragged ? at->lanes : VF_LANES;
    const int64_t a_row = kind.side_work == PACKS || kind.strides == A_BY_COLUMNS ? 1 : at->a_row,
                  a_depth = kind.strides == A_BY_ROWS      ? 1
                            : kind.strides == A_BY_COLUMNS ? TILE_ROWS
                                                           : at->a_depth,
                  b_depth = kind.strides == ANY_STRIDES ? p->b_depth : TILE_COLS;
    const float *a = at->a, *lower_a = rows > HALF_ROWS ? a + HALF_ROWS * a_row : a, *b = at->b;
    float *copy = p->a_buffer;
    const uintptr_t ahead = kind.side_work == PACKS ? distance_to_upcoming(p) : 0;
    fetch_for_epilogue(p, at, rows, vectors, kind.side_work != FETCHES);
    fetch_stream stream = kind.side_work == FETCHES ? *at->stream : (fetch_stream){0};
    vf sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM (i, j)
        sums[i][j] = vf_zero();
    int64_t left = p->k;
    if (kind.side_work == FETCHES_BLOCK) {
        line_cursor cursor = *at->cursor;
#pragma GCC unroll 1
        for (; left >= FETCH_STEPS; left -= FETCH_STEPS) {
            fetch_next_line(&cursor);
#pragma GCC unroll 2 /* unrolled in full, it would spill */
            for (int i = 0; i < FETCH_STEPS; i++, a += a_depth, lower_a += a_depth, b += b_depth)
                add_step(kind, a, lower_a, a_row, b, lanes, sums);
        }
        *at->cursor = cursor;
    }
#pragma GCC unroll 4
    for (; left > 0; left--, a += a_depth, lower_a += a_depth, b += b_depth) {
        /* Hides how the pointers move, or the unrolled loop takes a register for each value. */
        if (kind.strides == ANY_STRIDES)
            __asm__("" : "+r"(a), "+r"(lower_a), "+r"(b));
        if (kind.side_work == FETCHES)
            __asm__("" : "+r"(stream.done));
        add_step(kind, a, lower_a, a_row, b, lanes, sums);
        if (kind.side_work == PACKS)
            gather_step(copy, a, ahead), copy += TILE_ROWS;
        if (kind.side_work == FETCHES)
            fetch_lines(&stream, (int64_t)vectors * VF_LANES);
    }
    if (kind.side_work == FETCHES)
        at->stream->done = stream.done;
    finish_tile(p, at, sums, rows, vectors, lanes);
}

/* Each kind of tile is a function of its own. Compilers spill where several share one. */
typedef void tile_function(const block_product *p, const tile_place *at);
#define TILE_FUNCTION(name, ...)                                                     \
    static __attribute__((noinline)) void microkernel_##name(const block_product *p, \
                                                             const tile_place *at) { \
        tile(p, at, (tile_kind){__VA_ARGS__});                                       \
    }
#define WHOLE_TILE .rows = TILE_ROWS, .vectors = TILE_VECTORS

TILE_FUNCTION(strided, WHOLE_TILE)
TILE_FUNCTION(by_rows, WHOLE_TILE, .strides = A_BY_ROWS)
TILE_FUNCTION(by_columns, WHOLE_TILE, .strides = A_BY_COLUMNS)
TILE_FUNCTION(by_rows_fetching, WHOLE_TILE, .strides = A_BY_ROWS, .side_work = FETCHES_BLOCK)
TILE_FUNCTION(by_columns_fetching, WHOLE_TILE, .strides = A_BY_COLUMNS, .side_work = FETCHES_BLOCK)
TILE_FUNCTION(packing, WHOLE_TILE, .side_work = PACKS)

/* Of each number of rows, with `width` whole vectors or else with a part of one. */
#define EDGE_TILE(height, width)                                                        \
    TILE_FUNCTION(height##x##width, .rows = (height), .vectors = (width) ? (width) : 1, \
                  .is_ragged = !(width), .side_work = FETCHES)
#define EDGE_NAME(height, width) [width][(height) - 1] = microkernel_##height##x##width,
#define EACH_HEIGHT(f, width) \
    f(1, width) f(2, width) f(3, width) f(4, width) f(5, width) f(6, width)
#if TILE_VECTORS == 4
#define EACH_EDGE(f) \
    EACH_HEIGHT(f, 0) EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2) EACH_HEIGHT(f, 3) EACH_HEIGHT(f, 4)
#elif TILE_VECTORS == 2
#define EACH_EDGE(f) EACH_HEIGHT(f, 0) EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2)
#else
#define EACH_EDGE(f) EACH_HEIGHT(f, 0) EACH_HEIGHT(f, 1)
#endif

EACH_EDGE(EDGE_TILE)
static tile_function *const edge_tiles[TILE_VECTORS + 1][TILE_ROWS] = {EACH_EDGE(EDGE_NAME)};

static inline tile_strides strides_of(const block_product *p) {
    if (p->b_depth != TILE_COLS)
        return ANY_STRIDES;
    return p->a_buffer ? A_BY_COLUMNS : p->a_depth == 1 ? A_BY_ROWS : ANY_STRIDES;
}

/* By their strides, and by whether they move a cursor on. */
static tile_function *const whole_tiles[][2] = {
    [ANY_STRIDES] = {microkernel_strided},
    [A_BY_ROWS] = {microkernel_by_rows, microkernel_by_rows_fetching},
    [A_BY_COLUMNS] = {microkernel_by_columns, microkernel_by_columns_fetching}};

/* Fills p->a_buffer with the rows at hand, and moves on past any tile that this took. */
static void pack_rows(const block_product *p, tile_place *at, int64_t rows, int64_t cols) {
    if (rows == TILE_ROWS && cols >= TILE_COLS) {
        microkernel_packing(p, at);
        at->col = TILE_COLS, at->b += p->b_panel;
    } else if (rows == TILE_ROWS) { /* a C narrower than a tile, such as an adapter's gradient */
        const float *a = at->a;
        float *copy = p->a_buffer;
        const uintptr_t ahead = distance_to_upcoming(p);
        for (int64_t left = p->k, step = at->a_depth; left > 0;
             left--, a += step, copy += TILE_ROWS)
            gather_step(copy, a, ahead);
    } else {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t depth = 0; depth < p->k; depth++)
                p->a_buffer[depth * TILE_ROWS + i] = at->a[depth * at->a_depth + i];
    }
    at->a = p->a_buffer, at->a_depth = TILE_ROWS;
}

/* A last tile of one or two rows would wait for its few chains, so the last two tiles share. */
static inline int64_t rows_of_tile(const block_product *p, int64_t left) {
    const bool shares = left > TILE_ROWS && left <= TILE_ROWS + 2 && !p->a_buffer;
    return shares ? (left + 1) / 2 : min_i64(TILE_ROWS, left);
}

/* Row by row, so that a few rows of A stay in the first cache while B streams from the second. */
static void run_float32(const block_product *p) {
    upcoming_fetch upcoming = upcoming_fetch_of(p, TILE_ROWS, TILE_COLS);
    if (p->a_buffer) /* the tiles that copy A fetch it too */
        upcoming.blocks[0].rows = 0;
    const tile_strides strides = strides_of(p);
    /* Where there are enough whole tiles, they fetch between their multiply-adds instead. */
    line_cursor cursors[2] = {0};
    for (int i = 0; i < 2 && strides != ANY_STRIDES && p->n >= 2 * (int64_t)TILE_COLS; i++)
        cursors[i] = line_cursor_over(&upcoming.blocks[i]), upcoming.blocks[i].rows = 0;
    fetch_stream stream =
        fetch_stream_over(p->next, p->c, ceil_div(p->m, TILE_ROWS) * p->n * p->k, TILE_COLS);
    for (int64_t row = 0, rows; row < p->m; row += rows) {
        tile_place at = {.a = (const float *)p->a + row * p->a_row,
                         .b = p->b,
                         .a_row = p->a_row,
                         .a_depth = p->a_depth,
                         .row = row,
                         .stream = &stream};
        rows = rows_of_tile(p, p->m - row);
        const int64_t cols = needed_cols(p, row, rows);
        if (p->a_buffer) {
            fetch_upcoming(&upcoming);
            pack_rows(p, &at, rows, cols);
        }
        if (rows == TILE_ROWS && stream.step == 0)
            for (; at.col + TILE_COLS <= cols; at.col += TILE_COLS, at.b += p->b_panel) {
                fetch_upcoming(&upcoming);
                at.cursor = &cursors[!has_lines_left(cursors)];
                whole_tiles[strides][has_lines_left(at.cursor)](p, &at);
            }
        while (at.col < cols) {
            int64_t vectors = min_i64(TILE_VECTORS, (cols - at.col) / VF_LANES);
            at.b = (const float *)p->b + at.col / TILE_COLS * p->b_panel + at.col % TILE_COLS;
            at.lanes = vectors ? VF_LANES : (int)(cols - at.col);
            fetch_upcoming(&upcoming);
            edge_tiles[vectors][rows - 1](p, &at);
            at.col += max_i64(vectors, 1) * VF_LANES;
        }
    }
}
