#include "cuda/gemm.h"

#include <inttypes.h>

/* The callers have refused float8. */
static blas_data_type type_of(orthic_dtype dtype) {
    return dtype == ORTHIC_BFLOAT16  ? BLAS_BFLOAT16
           : dtype == ORTHIC_FLOAT16 ? BLAS_FLOAT16
           : dtype == ORTHIC_FLOAT64 ? BLAS_FLOAT64
                                     : BLAS_FLOAT32;
}

static blas_compute_type sums_of(orthic_dtype dtype) {
    return dtype == ORTHIC_FLOAT64 ? BLAS_SUMS_FLOAT64 : BLAS_SUMS_FLOAT32;
}

/* alpha and beta have the type of the sums. */
static void put_scalar(void *array, int64_t index, orthic_dtype dtype, double value) {
    if (dtype == ORTHIC_FLOAT64)
        ((double *)array)[index] = value;
    else
        ((float *)array)[index] = (float)value;
}

/* The leading dimension of x as a column-major matrix, or 0 if it is none. */
static int64_t leading_of(matrix x, int64_t rows, int64_t cols) {
    if (rows > 1 && x.row != 1)
        return 0;
    return cols == 1 ? rows : x.col >= rows ? x.col : 0;
}

typedef struct {
    blas_operation operation;
    int64_t leading, step;
    void *data;
} blas_operand;

/* A single row or column may pass as either; it then goes by its strides, like its neighbours. */
static blas_operand operand_of(matrix x, int64_t rows, int64_t cols) {
    const int64_t plain = leading_of(x, rows, cols),
                  as_transposed = leading_of(transposed(x), cols, rows);
    return plain && (!as_transposed || x.row == 1) ? (blas_operand){.operation = BLAS_PLAIN,
                                                                    .leading = plain,
                                                                    .step = x.step,
                                                                    .data = x.data}
                                                   : (blas_operand){.operation = BLAS_TRANSPOSED,
                                                                    .leading = as_transposed,
                                                                    .step = x.step,
                                                                    .data = x.data};
}

orthic_status gpu_check_matrix(matrix x, int64_t rows, int64_t cols, const char *name,
                               orthic_error *error) {
    if (rows == 0 || cols == 0)
        return ORTHIC_OK;
    const int64_t leading = operand_of(x, rows, cols).leading,
                  most = max_i64(leading, max_i64(rows, cols));
    if (leading == 0)
        return FAIL(error, ORTHIC_INVALID,
                    "%s has matrices of shape %s with strides %s, but on a GPU their rows or "
                    "columns must be contiguous; pass a dense copy",
                    name, shape_to_text(2, (int64_t[]){rows, cols}).text,
                    shape_to_text(2, (int64_t[]){x.row, x.col}).text);
    if (most > INT32_MAX)
        return FAIL(error, ORTHIC_INVALID,
                    "%s has a size or a stride of %" PRId64
                    ", but cuBLAS takes at most %d; pass it in parts",
                    name, most, INT32_MAX);
    return ORTHIC_OK;
}

typedef struct {
    int m, n, k;
    blas_operand a, b, c;
} blas_product;

/* cuBLAS cannot transpose its result, so a row-major one is computed as c' = b' a'. */
static blas_product lowered(gpu_product p) {
    if (operand_of(p.c, p.m, p.n).operation == BLAS_TRANSPOSED)
        p = (gpu_product){.m = p.n,
                          .n = p.m,
                          .k = p.k,
                          .a = transposed(p.b),
                          .b = transposed(p.a),
                          .c = transposed(p.c)};
    return (blas_product){.m = (int)p.m,
                          .n = (int)p.n,
                          .k = (int)p.k,
                          .a = operand_of(p.a, p.m, p.k),
                          .b = operand_of(p.b, p.k, p.n),
                          .c = {.operation = BLAS_PLAIN,
                                .leading = leading_of(p.c, p.m, p.n),
                                .step = p.c.step,
                                .data = p.c.data}};
}

void gpu_multiply(gpu *g, gpu_product product, int64_t count) {
    const orthic_dtype dtype = product.c.dtype;
    const blas_product p = lowered(product);
    const blas_data_type type = type_of(dtype);
    union {
        float f32;
        double f64;
    } alpha, beta;
    put_scalar(&alpha, 0, dtype, product.alpha);
    put_scalar(&beta, 0, dtype, product.beta);
    if (count == 1)
        BLAS(g, cublasGemmEx, g->handle, p.a.operation, p.b.operation, p.m, p.n, p.k, &alpha,
             p.a.data, type, (int)p.a.leading, p.b.data, type, (int)p.b.leading, &beta, p.c.data,
             type, (int)p.c.leading, sums_of(dtype), BLAS_ANY_ALGORITHM);
    else
        BLAS(g, cublasGemmStridedBatchedEx, g->handle, p.a.operation, p.b.operation, p.m, p.n, p.k,
             &alpha, p.a.data, type, (int)p.a.leading, p.a.step, p.b.data, type, (int)p.b.leading,
             p.b.step, &beta, p.c.data, type, (int)p.c.leading, p.c.step, (int)count,
             sums_of(dtype), BLAS_ANY_ALGORITHM);
}

/* With 16 bits, the grouped call reads as widely as k allows, wherever the matrices start. */
static bool is_aligned_for_group(const gpu_product *p) {
    const uintptr_t needed = dtype_bytes(p->c.dtype) > 2 ? 1
                             : p->k % 8 == 0             ? 16
                             : p->k % 2 == 0             ? 4
                                                         : 1;
    return ((uintptr_t)p->a.data | (uintptr_t)p->b.data | (uintptr_t)p->c.data) % needed == 0;
}

enum { OPERATION_A, OPERATION_B, M, N, K, LEADING_A, LEADING_B, LEADING_C, GROUP_SIZE, COLUMNS };

/* Each product is a group of its own. */
typedef struct {
    void **pointers; /* [3, count], of a, b and c; these alone go to the device */
    void *alphas, *betas;
    int *numbers[COLUMNS];
} group_table;

static group_table group_lay_out(arena *memory, int64_t count) {
    group_table table;
    table.pointers = (void **)arena_take(memory, 3 * count, sizeof(void *));
    table.alphas = arena_take(memory, count, sizeof(double));
    table.betas = arena_take(memory, count, sizeof(double));
    for (int column = 0; column < COLUMNS; column++)
        table.numbers[column] = arena_take(memory, count, sizeof(int));
    return table;
}

static void group_fill(const group_table *table, const gpu_product *products, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const blas_product p = lowered(products[i]);
        const int numbers[COLUMNS] = {
            p.a.operation,    p.b.operation,    p.m, p.n, p.k, (int)p.a.leading,
            (int)p.b.leading, (int)p.c.leading, 1};
        for (int column = 0; column < COLUMNS; column++)
            table->numbers[column][i] = numbers[column];
        table->pointers[i] = p.a.data;
        table->pointers[count + i] = p.b.data;
        table->pointers[2 * count + i] = p.c.data;
        put_scalar(table->alphas, i, products[i].c.dtype, products[i].alpha);
        put_scalar(table->betas, i, products[i].c.dtype, products[i].beta);
    }
}

static bool can_group(gpu *g, const gpu_product *products, int64_t count) {
    if (!g->api->cublasGemmGroupedBatchedEx || count < 1 || count > INT32_MAX)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (!is_aligned_for_group(&products[i]))
            return false;
    return !gpu_is_capturing(g); /* a graph would outlive the table */
}

bool gpu_multiply_grouped(gpu *g, const gpu_product *products, int64_t count) {
    arena size = {0};
    group_lay_out(&size, count);
    staging_buffer *memory = can_group(g, products, count) ? gpu_take_staging(g, size.used) : NULL;
    if (!memory)
        return false;
    const group_table table = group_lay_out(&(arena){.base = memory->host}, count);
    const orthic_dtype dtype = products->c.dtype;
    group_fill(&table, products, count);
    void **pointers = (void **)memory->device;
    gpu_upload(g, memory->device, memory->host, 3 * count * (int64_t)sizeof *pointers);
    const blas_data_type type = type_of(dtype);
    int *const *numbers = table.numbers;
    const blas_status status =
        gpu_has_failed(g)
            ? BLAS_OK
            : g->api->cublasGemmGroupedBatchedEx(
                  g->handle, numbers[OPERATION_A], numbers[OPERATION_B], numbers[M], numbers[N],
                  numbers[K], table.alphas, (const void *const *)pointers, type, numbers[LEADING_A],
                  (const void *const *)(pointers + count), type, numbers[LEADING_B], table.betas,
                  pointers + 2 * count, type, numbers[LEADING_C], (int)count, numbers[GROUP_SIZE],
                  sums_of(dtype));
    if (status != BLAS_NOT_SUPPORTED)
        gpu_note_blas(g, "cublasGemmGroupedBatchedEx", status);
    gpu_return_staging(g, memory);
    return status != BLAS_NOT_SUPPORTED;
}

void gpu_clear_matrices(gpu *g, matrix x, int64_t rows, int64_t cols, int64_t count) {
    if (rows == 0 || cols == 0)
        return;
    const blas_operand stored = operand_of(x, rows, cols);
    const int64_t runs = stored.operation == BLAS_PLAIN ? cols : rows,
                  together = x.step == runs * stored.leading ? count : 1;
    for (int64_t i = 0; i < count; i += together)
        gpu_clear(g, x.dtype, batch_member(x, i).data, together * runs, rows * cols / runs,
                  stored.leading);
}

double gpu_norm(gpu *g, orthic_dtype dtype, const void *x, int64_t count) {
    float stored = 0, norm;
    BLAS(g, cublasNrm2Ex, g->handle, (int)count, x, type_of(dtype), 1, &stored, type_of(dtype),
         BLAS_FLOAT32);
    tensor_load(&(orthic_tensor){.data = &stored, .dtype = dtype, .rank = 1, .shape = {1}}, 0, 1,
                &norm);
    return norm;
}

void gpu_scale(gpu *g, orthic_dtype dtype, void *x, int64_t count, float factor) {
    BLAS(g, cublasScalEx, g->handle, (int)count, &factor, BLAS_FLOAT32, x, type_of(dtype), 1,
         BLAS_FLOAT32);
}
