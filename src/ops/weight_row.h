/* Reads a row of a weight, however that is stored. */
#pragma once

#include "kernels/kernels.h"

enum { WEIGHT_PART_COLS = 1024 };

/* Up to WEIGHT_PART_COLS elements from the start of `part`, as float32: in place, or converted into
 * `room`. */
static inline const float *weight_row_part(const kernel_table *kernels, matrix part, int64_t cols,
                                           float *room) {
    if (part.dtype == ORTHIC_FLOAT32)
        return part.data;
    if (part.bits)
        kernels->dequantize_rows(&part, 1, cols, room);
    else
        kernels->from_half(part.dtype, part.data, room, cols);
    return room;
}
