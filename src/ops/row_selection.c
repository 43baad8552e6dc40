#include "ops/row_selection.h"

#include <string.h>

static size_t row_bytes(matrix x) { return (size_t)(x.row * dtype_bytes(x.dtype)); }

void rows_gather(row_selection selection, matrix from, void *to) {
    for (int64_t i = 0; i < selection.count; i++)
        memmove(element_at(to, from.dtype, i * from.row),
                matrix_element(&from, selection.chosen[i] - selection.first, 0), row_bytes(from));
}

void rows_spread(row_selection selection, matrix x) {
    for (int64_t row = selection.rows - 1, i = selection.count - 1; row >= 0; row--) {
        if (i >= 0 && selection.chosen[i] == selection.first + row)
            memmove(matrix_element(&x, row, 0), matrix_element(&x, i--, 0), row_bytes(x));
        else
            memset(matrix_element(&x, row, 0), 0, row_bytes(x));
    }
}
