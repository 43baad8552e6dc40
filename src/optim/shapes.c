#include "optim/shapes.h"

#include <math.h>

matrix_shape whole_shape(const update *u, int64_t rows) {
    const orthic_parameter *p = &u->parameter;
    return (matrix_shape){.rows = p->whole_rows ? p->whole_rows : rows,
                          .cols = p->whole_cols ? p->whole_cols : u->cols};
}

matrix_shape direction_shape(const update *u, int64_t rows, int64_t cols) {
    const int64_t selected = u->parameter.selected_count;
    switch (u->method->kind) {
    case KIND_WHOLE: return (matrix_shape){.rows = rows, .cols = cols};
    case KIND_SELECTING:
        return along_rows(u) ? (matrix_shape){.rows = selected, .cols = cols}
                             : (matrix_shape){.rows = rows, .cols = selected};
    case KIND_LOW_RANK: return (matrix_shape){.rows = u->rank, .cols = along_rows(u) ? rows : cols};
    default: return (matrix_shape){0};
    }
}

double shape_factor(const update *u, int64_t rows) {
    const matrix_shape whole = whole_shape(u, rows);
    const double ratio = (double)whole.rows / (double)whole.cols;
    switch (u->options.adjust_lr) {
    case ORTHIC_ADJUST_SPECTRAL_NORM: return sqrt(ratio);
    case ORTHIC_ADJUST_ORIGINAL: return sqrt(fmax(1, ratio));
    case ORTHIC_ADJUST_RMS_NORM: return 0.2 * sqrt((double)max_i64(whole.rows, whole.cols));
    default: return 1;
    }
}
