/* What the engine keeps in a worker's packing buffer. */
#pragma once

#include "matmul/blocking.h"

enum { MAX_TEAM = 8, SLOTS_PER_THREAD = 2 };

/* Names a block of B: some columns, from depth `start` on. */
typedef struct {
    const matmul_problem *problem;
    int64_t col, cols, start;
} block_key;

typedef struct {
    _Alignas(CACHE_LINE) block_key key;
    int64_t last_use;
    int users;
    _Atomic int next_piece, packed_pieces;
} block_slot;

/* The blocks of B that a team holds. The lock guards all but the counts of pieces. */
typedef struct {
    _Atomic bool is_locked;
    int64_t uses;
    block_slot slots[MAX_TEAM * SLOTS_PER_THREAD];
} team_blocks;

/* The last part is touched only when threads share blocks. */
typedef struct {
    _Alignas(CACHE_LINE) char own_b[MAX_B_BYTES];
    float a[MAX_MC * PACKED_A_STRIDE], a_scales[MAX_MC], own_b_scales[MAX_STRIP_COLS];
    double bias[MAX_STRIP_COLS];
    double staged_c[STAGED_C_BYTES / sizeof(double)];
    team_blocks team; /* of the team that this worker is the first of */
    _Alignas(CACHE_LINE) float shared_b_scales[SLOTS_PER_THREAD][MAX_STRIP_COLS];
    char shared_b[SLOTS_PER_THREAD][MAX_B_BYTES];
} pack_buffers;
_Static_assert(sizeof(pack_buffers) <= PACK_BYTES, "they must fit the worker's buffer");

static inline pack_buffers *buffers_of(const orthic_context *worker) {
    return (pack_buffers *)worker->pack;
}
