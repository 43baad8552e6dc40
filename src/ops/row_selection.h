/* Takes some rows of a matrix, and puts their gradients back. */
#pragma once

#include "base/matrix.h"

typedef struct {
    int64_t first, rows; /* the matrix's rows are numbered from `first` on */
    int64_t count;
    const int32_t *chosen; /* [count], rising */
} row_selection;

/* Copies the chosen rows of a dense matrix to `to`, which may be its own data. */
void rows_gather(row_selection selection, matrix from, void *to);

/* The reverse, in place. The other rows become zeros. */
void rows_spread(row_selection selection, matrix x);
