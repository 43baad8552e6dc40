#include "matmul/kept_a.h"

enum {
    ALL_ROWS = MAX_B_BYTES / sizeof(float) / PACKED_A_STRIDE,
    SPARE_ROWS = 32, /* packing writes whole vectors of rows, and a microkernel reads whole tiles */
};
_Static_assert(ALL_ROWS - MAX_STRIP_COLS <= 0, "their scales take the place of B's");

static int64_t rows_per_block(const matmul_problem *p) {
    return ALL_ROWS / ceil_div(p->k, p->blocks.depth);
}

/* The tile's rows before this one have a place, if they leave no gap after the kept ones. */
static int64_t end_of_room(const kept_a *kept, const work_tile *tile) {
    return tile->row < kept->row || tile->row > kept->end
               ? 0
               : kept->row + rows_per_block(tile->problem) - SPARE_ROWS;
}

bool kept_a_begin(kept_a *kept, const work_tile *tile) {
    const matmul_problem *p = tile->problem;
    if (!p->b.layout.kernel || !is_integer_format(p->blocks.kernel->format) || tile->cols == p->n)
        return false;
    if (kept->problem != p)
        *kept = (kept_a){.problem = p, .row = tile->row, .end = tile->row};
    return true;
}

packed_a kept_a_place(const kept_a *kept, pack_buffers *buffers, const work_tile *tile, int64_t row,
                      int64_t rows, int64_t start) {
    const matmul_problem *p = tile->problem;
    if (row + rows > end_of_room(kept, tile))
        return (packed_a){.rows = buffers->a, .scales = buffers->a_scales};
    const int64_t at = start / p->blocks.depth * rows_per_block(p) + row - kept->row;
    return (packed_a){.rows = (float *)buffers->own_b + at * PACKED_A_STRIDE,
                      .scales = buffers->own_b_scales + at,
                      .is_filled = row + rows <= kept->end};
}

void kept_a_end(kept_a *kept, const work_tile *tile) {
    const int64_t room = end_of_room(kept, tile) - tile->row, mc = tile->problem->blocks.kernel->mc;
    if (room > 0)
        kept->end =
            max_i64(kept->end, tile->row + (tile->rows <= room ? tile->rows : room / mc * mc));
}
