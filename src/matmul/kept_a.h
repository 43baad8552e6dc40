/* Quantized rows of A that a thread keeps from one strip of C to the next. If B was packed ahead,
 * they take the thread's buffer for B. A row has the same bits however it was packed. */
#pragma once

#include "matmul/buffers.h"

/* Rows [row, end), in every block of the sum. Start from {0}. */
typedef struct {
    const matmul_problem *problem;
    int64_t row, end;
} kept_a;

/* Where some rows of one block of the sum are packed. */
typedef struct {
    float *rows, *scales;
    bool is_filled;
} packed_a;

/* Whether the tile uses the buffer. If so, `kept` is now about its problem. */
bool kept_a_begin(kept_a *kept, const work_tile *tile);

/* Whether such a tile finds that row packed already. */
static inline bool kept_a_has_row(const kept_a *kept, const work_tile *tile, int64_t row) {
    return tile->row >= kept->row && row < kept->end;
}

/* For rows of such a tile. Those that are not kept go to the buffer for A. */
packed_a kept_a_place(const kept_a *kept, pack_buffers *buffers, const work_tile *tile, int64_t row,
                      int64_t rows, int64_t start);

/* Once all of its blocks are packed, in runs of the microkernel's mc rows. */
void kept_a_end(kept_a *kept, const work_tile *tile);
