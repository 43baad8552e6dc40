#include "matmul/staged_matmul.h"

#include <string.h>

#include "base/tensor.h"
#include "matmul/matmul.h"

enum {
    MOST_ROWS = 32 * TILE_ROWS,
    MOST_COLS = 256,
    MOST_DEPTH = 256,
    DOUBLE_DEPTH = 96,
    LEAST_SIDE = 32,
};

block_size staged_block_size(const staged_product *p, double most_work) {
    int64_t rows = min_i64(p->m, MOST_ROWS), cols = min_i64(p->n, MOST_COLS);
    while ((double)rows * (double)cols * (double)p->k > most_work &&
           max_i64(rows, cols) >= 2 * (int64_t)LEAST_SIDE)
        *(rows > cols ? &rows : &cols) /= 2;
    return (block_size){rows == p->m ? rows : round_up(even_piece(p->m, rows), TILE_ROWS),
                        cols == p->n ? cols : round_up(even_piece(p->n, cols), DOUBLE_COLS)};
}

/* Of floats or doubles. Doubles take less depth, and so no more room for A and B. */
typedef struct {
    char a[sizeof(float) * MOST_ROWS * MOST_DEPTH], b[sizeof(float) * MOST_DEPTH * MOST_COLS],
        c[sizeof(double) * MOST_ROWS * MOST_COLS];
} staging;

int64_t staged_scratch_bytes(void) { return sizeof(staging); }

/* Rows and columns of a matrix. */
typedef struct {
    strided_matrix at;
    int64_t rows, cols;
} window;

static window window_of(orthic_dtype dtype, strided_matrix x, int64_t row, int64_t col,
                        int64_t rows, int64_t cols) {
    x.data = element_at(x.data, dtype, row * x.row + col * x.col);
    return (window){x, rows, cols};
}

/* Between a window and dense floats. */
static void copy_floats(const kernel_table *kernels, orthic_dtype dtype, window w, float *floats,
                        bool stores) {
    if (w.at.row == w.cols * w.at.col)
        w.cols *= w.rows, w.rows = 1;
    for (int64_t i = 0; i < w.rows; i++, floats += w.cols) {
        void *row = element_at(w.at.data, dtype, i * w.at.row);
        if (w.at.col == 1 && dtype != ORTHIC_FLOAT32) {
            stores ? kernels->narrow(dtype, floats, row, w.cols)
                   : kernels->widen(dtype, row, floats, w.cols);
        } else {
            const orthic_tensor view = {row, dtype, .rank = 1, .shape = {w.cols},
                                        .strides = {w.at.col}};
            stores ? tensor_store(&view, 0, w.cols, floats) : tensor_load(&view, 0, w.cols, floats);
        }
    }
}

/* Keeps a transposed operand so, since the engine takes either. */
static operand stage_floats(const kernel_table *kernels, orthic_dtype dtype, window w,
                            float *room) {
    if (w.at.row != 1 || w.at.col == 1) {
        copy_floats(kernels, dtype, w, room, false);
        return by_rows(room, w.cols);
    }
    copy_floats(kernels, dtype, (window){strided_transposed(w.at), w.cols, w.rows}, room, false);
    return transposed(by_rows(room, w.rows));
}

/* Between a window and doubles whose rows are `stride` apart. */
static void copy_doubles(window w, double *doubles, int64_t stride, bool stores) {
    for (int64_t i = 0; i < w.rows; i++) {
        double *own = (double *)w.at.data + i * w.at.row, *staged = doubles + i * stride;
        if (w.at.col == 1)
            memcpy(stores ? own : staged, stores ? staged : own, (size_t)w.cols * sizeof(double));
        else
            for (int64_t j = 0; j < w.cols; j++)
                *(stores ? own + j * w.at.col : staged + j) =
                    stores ? staged[j] : own[j * w.at.col];
    }
}

/* Padded with zeros to [rows, cols]. */
static void stage_doubles(window w, double *room, int64_t rows, int64_t cols) {
    if (rows > w.rows || cols > w.cols)
        memset(room, 0, (size_t)(rows * cols) * sizeof(double));
    copy_doubles(w, room, cols, false);
}

void staged_multiply_block(orthic_context *worker, const staged_product *p, block_size size,
                           int64_t block) {
    const kernel_table *kernels = kernels_of(worker);
    staging *room = worker->scratch.data;
    const struct {
        void *a, *b, *c;
    } copies = {room->a, room->b, room->c};
    const orthic_dtype dtype = p->dtype;
    const bool is_double = dtype == ORTHIC_FLOAT64;
    const int64_t strips = ceil_div(p->n, size.cols), row = block / strips * size.rows,
                  col = block % strips * size.cols, m = min_i64(size.rows, p->m - row),
                  n = min_i64(size.cols, p->n - col), padded_m = round_up(m, TILE_ROWS),
                  padded_n = round_up(n, DOUBLE_COLS);
    /* The engine must not cut a sum further: whether it did would depend on the block's size. */
    const int64_t depth = is_double       ? DOUBLE_DEPTH
                          : p->a.row == 1 ? min_i64(kernels->depth_packed, MOST_DEPTH)
                                          : MOST_DEPTH;
    const window bias = p->bias.data ? window_of(dtype, p->bias, 0, col, m, n) : (window){0},
                 c = window_of(dtype, p->c, row, col, m, n);
    if (is_double)
        stage_doubles(bias, copies.c, padded_m, padded_n);
    else if (p->bias.data)
        copy_floats(kernels, dtype, bias, copies.c, false);
    else if (p->k == 0)
        memset(copies.c, 0, (size_t)(m * n) * sizeof(float));
    for (int64_t start = 0; start < p->k; start += depth) {
        const int64_t k = min_i64(depth, p->k - start);
        const window a = window_of(dtype, p->a, row, start, m, k),
                     b = window_of(dtype, p->b, start, col, k, n);
        if (is_double) {
            stage_doubles(a, copies.a, padded_m, k);
            stage_doubles(b, copies.b, k, padded_n);
            kernels->multiply_doubles(padded_m, padded_n, k, copies.a, copies.b, copies.c);
            continue;
        }
        matmul_alone(
            worker, &(matmul_problem){m, n, k, stage_floats(kernels, dtype, a, copies.a),
                                      stage_floats(kernels, dtype, b, copies.b), copies.c, n,
                                      start > 0 || p->bias.data ? add_to(copies.c, n) : overwrite(),
                                      .whole_m = p->m});
    }
    if (is_double)
        copy_doubles(c, copies.c, padded_n, true);
    else
        copy_floats(kernels, dtype, c, copies.c, true);
}
