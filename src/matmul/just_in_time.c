#include "matmul/just_in_time.h"

#include "matmul/matmul.h"
#include "matmul/packed.h"

enum { UNIT_COLS = 64, LEAST_COLS = 4 * UNIT_COLS };

void matmul_just_in_time(orthic_context *context, matmul_problem p, void *room) {
    matmul_problem part = p;
    part.n = UNIT_COLS;
    const bool pays = room && p.b.bits && p.m > ROWS_WORTH_PACKING && p.k > 0 &&
                      kernel_for(context, &p)->format == FORMAT_INT8;
    part.arithmetic = FORMAT_INT8; /* as for the whole, however narrow a part is */
    const int64_t most_units = pays ? JUST_IN_TIME_BYTES / packed_b_bytes(context, &part, 1) : 0;
    if (most_units * UNIT_COLS < LEAST_COLS) {
        matmul(context, p);
        return;
    }
    const int64_t cols = even_piece(ceil_div(p.n, UNIT_COLS), most_units) * UNIT_COLS;
    for (int64_t col = 0; col < p.n; col += cols) {
        part.n = min_i64(cols, p.n - col);
        part.b = submatrix(p.b, 0, col), part.c = submatrix(p.c, 0, col);
        part.bias = submatrix(p.bias, 0, col);
        part.epilogue = epilogue_at(p.epilogue, &p.c, 0, col);
        part.b = pack_b_ahead(context, &part, 1, room);
        matmul(context, part);
    }
}
