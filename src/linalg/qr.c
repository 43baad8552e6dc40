/* A block of rows loses its parts along all earlier rows in two products, and is then made
 * orthonormal row by row. Where that cancelled much, it is done twice, which is known to suffice.
 */
#include "linalg/qr.h"

#include <math.h>

#include "linalg/arrays.h"
#include "matmul/matmul.h"

enum { BLOCK_ROWS = 16 };

/* The error of a row, relative to the longest: some dozens of float32 roundings. */
#define NOISE 4e-6f

typedef struct {
    orthic_context *context;
    const kernel_table *kernels;
    float *x;
    int64_t length;
    float *gain;  /* [rows]: by how much making a row a unit vector magnified its error */
    float *parts; /* [rows, BLOCK_ROWS]: of the block's rows along the earlier ones */
} factorization;

int64_t qr_scratch_floats(int64_t rows) { return rows * (1 + BLOCK_ROWS); }

static void remove_earlier_blocks(const factorization *f, int64_t first, int64_t count) {
    const matrix earlier = by_rows(f->x, f->length);
    float *block = f->x + first * f->length;
    matmul(f->context, (matmul_problem){.m = first,
                                        .n = count,
                                        .k = f->length,
                                        .a = earlier,
                                        .b = transposed(by_rows(block, f->length)),
                                        .c = by_rows(f->parts, BLOCK_ROWS),
                                        .epilogue = overwrite()});
    matmul(f->context,
           (matmul_problem){
               .m = count,
               .n = f->length,
               .k = first,
               .a = transposed(by_rows(f->parts, BLOCK_ROWS)),
               .b = earlier,
               .c = by_rows(block, f->length),
               .epilogue = {.alpha = -1, .beta = 1, .addend = block, .addend_stride = f->length}});
}

/* Finishes row `first + i`. Returns whether it lost over half of its length. */
static bool finish_row(const factorization *f, int64_t first, int64_t i, bool again) {
    float *row = f->x + (first + i) * f->length;
    for (int64_t other = first; other < first + i; other++) {
        const float *unit = f->x + other * f->length;
        const float part = f->parts[other * BLOCK_ROWS + i] = f->kernels->dot(row, unit, f->length);
        f->kernels->combine(row, 1, row, -part, unit, f->length);
    }
    float removed = 0, noise = 1; /* both squared; each part brings the error of its unit vector */
    for (int64_t other = 0; other < first + i; other++) {
        const float part = f->parts[other * BLOCK_ROWS + i];
        removed += part * part, noise += part * part * f->gain[other] * f->gain[other];
    }
    const float squares = f->kernels->dot(row, row, f->length);
    const bool is_lost = squares <= (again ? 0.01f : NOISE * NOISE * noise);
    const float gain = is_lost ? 0 : 1 / sqrtf(squares);
    f->kernels->scale(row, gain, row, f->length);
    if (!again || is_lost)
        f->gain[first + i] = gain;
    return !is_lost && removed > 3 * squares;
}

void qr_orthonormalize_rows(orthic_context *context, float *x, int64_t rows, int64_t length,
                            float *scratch) {
    const factorization f = {.context = context,
                             .kernels = kernels_of(context),
                             .x = x,
                             .length = length,
                             .gain = scratch,
                             .parts = scratch + rows};
    double longest = 0;
    for (int64_t row = 0; row < rows; row++)
        longest = fmax(longest, f.kernels->sum_squares(x + row * length, length));
    array_scale_widely(context, x, longest > 0 ? 1 / sqrt(longest) : 0, x, rows * length);
    for (int64_t first = 0; first < rows; first += BLOCK_ROWS) {
        const int64_t count = min_i64(BLOCK_ROWS, rows - first);
        bool cancelled = true;
        for (int pass = 0; pass < 2 && cancelled; pass++) {
            if (first > 0)
                remove_earlier_blocks(&f, first, count);
            cancelled = false;
            for (int64_t i = 0; i < count; i++)
                cancelled |= finish_row(&f, first, i, pass > 0);
        }
    }
}
