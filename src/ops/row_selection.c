#include "ops/row_selection.h"

#include <string.h>

matrix rows_gather(row_selection selection, matrix from, int64_t width, void *to) {
    const matrix dense = typed_rows(to, from.dtype, width);
    for (int64_t i = 0; i < selection.count; i++)
        memmove(matrix_element(&dense, i, 0),
                matrix_element(&from, selection.chosen[i] - selection.first, 0),
                (size_t)(width * dtype_bytes(from.dtype)));
    return dense;
}

void rows_spread(row_selection selection, matrix x, int64_t width) {
    const size_t bytes = (size_t)(width * dtype_bytes(x.dtype));
    for (int64_t row = selection.rows - 1, i = selection.count - 1; row >= 0; row--) {
        if (i >= 0 && selection.chosen[i] == selection.first + row)
            memmove(matrix_element(&x, row, 0), matrix_element(&x, i--, 0), bytes);
        else
            memset(matrix_element(&x, row, 0), 0, bytes);
    }
}
