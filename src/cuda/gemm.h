/* Products of strided matrices, as cuBLAS's column-major calls. Sums have 32 bits or more. */
#pragma once

#include "base/matrix.h"
#include "cuda/gpu.h"

/* Refuses what cuBLAS cannot take. The functions below need matrices that passed, or their parts.
 */
orthic_status gpu_check_matrix(matrix x, int64_t rows, int64_t cols, const char *name,
                               orthic_error *error);

/* c[m, n] = alpha a[m, k] b[k, n] + beta c, all of one dtype. No size is 0. With beta 0, c is not
 * read. */
typedef struct {
    int64_t m, n, k;
    matrix a, b, c;
    double alpha, beta;
} gpu_product;

/* `count` is below 2^31, and no step is 0 if there are several. */
void gpu_multiply(gpu *g, gpu_product product, int64_t count);

/* Products of one dtype in one call. Returns false, with none done, where cuBLAS cannot do that. */
bool gpu_multiply_grouped(gpu *g, const gpu_product *products, int64_t count);

void gpu_clear_matrices(gpu *g, matrix x, int64_t rows, int64_t cols, int64_t count);

/* Of a dense vector with fewer than 2^31 elements, not float64. The norm is rounded to the dtype,
 * and waits for the stream. */
double gpu_norm(gpu *g, orthic_dtype dtype, const void *x, int64_t count);
void gpu_scale(gpu *g, orthic_dtype dtype, void *x, int64_t count, float factor);

/* gpu_enter, with the check of a known product if this is the dtype's first use. */
orthic_status gpu_enter_checked(orthic_context *context, int index, orthic_dtype dtype,
                                gpu **entered, orthic_error *error);
