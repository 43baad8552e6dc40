/* Takes some rows of a matrix, and puts their gradients back. */
#pragma once

#include "base/matrix.h"

typedef struct {
    int64_t first, rows; /* the matrix's rows are numbered from `first` on */
    int64_t count;
    const int32_t *chosen; /* [count], rising */
} row_selection;

/* Copies the first `width` elements of each chosen row to `to`, and returns them as a dense matrix.
 * `to` may be the data of `from`. */
matrix rows_gather(row_selection selection, matrix from, int64_t width, void *to);

/* Moves those elements of x's first rows to the chosen rows. In the others they become zeros. */
void rows_spread(row_selection selection, matrix x, int64_t width);
