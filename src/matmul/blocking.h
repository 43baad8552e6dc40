/* Chooses a product's microkernel and the size of its blocks. */
#pragma once

#include "matmul/problem.h"

enum {
    MAX_B_BYTES = 1 << 20, /* of a packed block */
    MAX_STRIP_COLS = 4096,
    STAGED_C_BYTES = 1 << 19,
    ROWS_WORTH_PACKING = 3 * TILE_ROWS,
};

blocking blocking_of(const orthic_context *context, const matmul_problem *problem);

/* Whether the microkernel needs a scale for each row of A and column of B. */
static inline bool has_scales(const microkernel *kernel, const matrix *operand) {
    return kernel->format == FORMAT_INT16 || dtype_is_float8(operand->dtype);
}
