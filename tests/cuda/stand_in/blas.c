#include <math.h>
#include <stdlib.h>

#include "base/dtypes/half.h"
#include "stand_in.h"

enum { INVALID = 7, FAILED = 13 };

typedef struct {
    int device;
    driver_stream stream;
    blas_math math;
} handle_state;

static size_t bytes_of(blas_data_type type) {
    return type == BLAS_FLOAT64 ? 8 : type == BLAS_FLOAT32 ? 4 : 2;
}

static double load(const void *array, blas_data_type type, size_t i) {
    return type == BLAS_FLOAT64   ? ((const double *)array)[i]
           : type == BLAS_FLOAT32 ? ((const float *)array)[i]
           : type == BLAS_FLOAT16 ? float16_to_float(((const uint16_t *)array)[i])
                                  : bfloat16_to_float(((const uint16_t *)array)[i]);
}

static void store(void *array, blas_data_type type, size_t i, double value) {
    if (type == BLAS_FLOAT64)
        ((double *)array)[i] = value;
    else if (type == BLAS_FLOAT32)
        ((float *)array)[i] = (float)value;
    else
        ((uint16_t *)array)[i] =
            type == BLAS_FLOAT16 ? float_to_float16((float)value) : float_to_bfloat16((float)value);
}

static double scalar(const void *array, blas_data_type type, int i) {
    return load(array, type == BLAS_FLOAT64 ? type : BLAS_FLOAT32, (size_t)i);
}

static bool may_use(const handle_state *h) {
    return call_may_proceed() && REQUIRE(h && h->device == current_device());
}

blas_status cublasGetProperty(blas_property property, int *value) {
    return *value = property == BLAS_MAJOR ? 12 : 9, BLAS_OK;
}

const char *cublasGetStatusName(blas_status status) {
    return status == FAILED ? "CUBLAS_STATUS_EXECUTION_FAILED" : "CUBLAS_STATUS_INVALID_VALUE";
}

blas_status cublasCreate_v2(blas_handle *handle) {
    handle_state *made =
        call_may_proceed() && REQUIRE(!stand_in.is_capturing) ? calloc(1, sizeof *made) : NULL;
    if (!made)
        return FAILED;
    made->device = current_device(), *handle = made;
    return stand_in.handles++, BLAS_OK;
}

blas_status cublasDestroy_v2(blas_handle handle) {
    run_stream(NULL);
    free(handle);
    return stand_in.handles--, BLAS_OK;
}

blas_status cublasSetStream_v2(blas_handle handle, driver_stream stream) {
    return may_use(handle) ? ((handle_state *)handle)->stream = stream, BLAS_OK : FAILED;
}

blas_status cublasSetMathMode(blas_handle handle, blas_math math) {
    return may_use(handle) ? ((handle_state *)handle)->math = math, BLAS_OK : FAILED;
}

blas_status cublasNrm2Ex(blas_handle handle, int n, const void *x, blas_data_type type, int step,
                         void *result, blas_data_type result_type, blas_data_type sums) {
    if (!may_use(handle) ||
        !REQUIRE(n > 0 && step == 1 && result_type == type && sums == BLAS_FLOAT32 &&
                 is_host_address(result)) ||
        cuStreamSynchronize(((handle_state *)handle)->stream) != DRIVER_OK)
        return FAILED;
    const char *values = host_view(x, (size_t)n * bytes_of(type));
    double sum = 0;
    for (size_t i = 0; values && i < (size_t)n; i++)
        sum += pow(load(values, type, i), 2);
    store(result, type, 0, sqrt(sum));
    return values ? BLAS_OK : INVALID;
}

typedef struct {
    void *x;
    blas_data_type type;
    size_t n;
    float factor;
} scaling;

static void run_scaling(const void *argument) {
    const scaling *s = argument;
    char *values = host_view(s->x, s->n * bytes_of(s->type));
    for (size_t i = 0; values && i < s->n; i++)
        store(values, s->type, i, s->factor * load(values, s->type, i));
}

blas_status cublasScalEx(blas_handle handle, int n, const void *alpha, blas_data_type alpha_type,
                         void *x, blas_data_type type, int step, blas_data_type sums) {
    if (!may_use(handle) || !REQUIRE(n > 0 && step == 1 && alpha_type == BLAS_FLOAT32 &&
                                     sums == BLAS_FLOAT32 && is_host_address(alpha)))
        return FAILED;
    enqueue(((handle_state *)handle)->stream, run_scaling,
            &(scaling){x, type, (size_t)n, *(const float *)alpha}, sizeof(scaling));
    return BLAS_OK;
}

typedef struct {
    blas_data_type type;
    blas_operation op_a, op_b;
    int m, n, k, lda, ldb, ldc;
    double alpha, beta;
    const void *a, *b, *c;
} product;

static bool has_valid_sizes(const product *p) {
    return REQUIRE(p->m > 0 && p->n > 0 && p->k > 0) &&
           REQUIRE((unsigned)p->op_a <= BLAS_TRANSPOSED && (unsigned)p->op_b <= BLAS_TRANSPOSED) &&
           REQUIRE(p->lda >= (p->op_a == BLAS_PLAIN ? p->m : p->k)) &&
           REQUIRE(p->ldb >= (p->op_b == BLAS_PLAIN ? p->k : p->n)) && REQUIRE(p->ldc >= p->m);
}

/* Of op(x)[i, j]. */
static size_t place(blas_operation op, int leading, int i, int j) {
    return op == BLAS_PLAIN ? (size_t)i + (size_t)j * (size_t)leading
                            : (size_t)j + (size_t)i * (size_t)leading;
}

static char *matrix(const product *p, const void *x, blas_operation op, int leading, int rows,
                    int cols) {
    return REQUIRE((uintptr_t)x % bytes_of(p->type) == 0)
               ? host_view(x, (place(op, leading, rows - 1, cols - 1) + 1) * bytes_of(p->type))
               : NULL;
}

/* All of c is NaN while a and b are read, so an overlap shows. */
static void run_product(const void *argument) {
    const product *p = argument;
    const char *a = matrix(p, p->a, p->op_a, p->lda, p->m, p->k),
               *b = matrix(p, p->b, p->op_b, p->ldb, p->k, p->n);
    char *c = matrix(p, p->c, BLAS_PLAIN, p->ldc, p->m, p->n);
    const int count = p->m * p->n;
    double *results = a && b && c ? calloc((size_t)count, sizeof *results) : NULL;
    for (int i = 0; results && i < count; i++) {
        const size_t at = place(BLAS_PLAIN, p->ldc, i % p->m, i / p->m);
        results[i] = (p->beta == 0 ? 0 : p->beta * load(c, p->type, at)) + stand_in.miscomputes;
        store(c, p->type, at, NAN);
    }
    for (int i = 0; results && i < count; i++)
        for (int l = 0; l < p->k; l++)
            results[i] += p->alpha * load(a, p->type, place(p->op_a, p->lda, i % p->m, l)) *
                          load(b, p->type, place(p->op_b, p->ldb, l, i / p->m));
    for (int i = 0; results && i < count; i++)
        store(c, p->type, place(BLAS_PLAIN, p->ldc, i % p->m, i / p->m), results[i]);
    free(results);
}

static bool has_valid_types(const handle_state *h, blas_data_type a, blas_data_type b,
                            blas_data_type c, blas_compute_type sums) {
    return REQUIRE(a == b && b == c &&
                   sums == (a == BLAS_FLOAT64 ? BLAS_SUMS_FLOAT64 : BLAS_SUMS_FLOAT32)) &&
           REQUIRE(bytes_of(c) > 2 || h->math & BLAS_WIDE_REDUCTIONS);
}

blas_status cublasGemmStridedBatchedEx(blas_handle handle, blas_operation op_a, blas_operation op_b,
                                       int m, int n, int k, const void *alpha, const void *a,
                                       blas_data_type type, int lda, long long step_a,
                                       const void *b, blas_data_type type_b, int ldb,
                                       long long step_b, const void *beta, void *c,
                                       blas_data_type type_c, int ldc, long long step_c, int count,
                                       blas_compute_type sums, blas_algorithm algorithm) {
    if (!may_use(handle))
        return FAILED;
    if (!has_valid_types(handle, type, type_b, type_c, sums) ||
        !REQUIRE(is_host_address(alpha) && is_host_address(beta)) ||
        !REQUIRE(count > 0 && step_a && step_b && step_c && algorithm == BLAS_ANY_ALGORITHM))
        return INVALID;
    for (long long i = 0, size = (long long)bytes_of(type); i < count; i++) {
        const product p = {type,
                           op_a,
                           op_b,
                           m,
                           n,
                           k,
                           lda,
                           ldb,
                           ldc,
                           scalar(alpha, type, 0),
                           scalar(beta, type, 0),
                           (const char *)a + i * step_a * size,
                           (const char *)b + i * step_b * size,
                           (char *)c + i * step_c * size};
        if (!has_valid_sizes(&p))
            return INVALID;
        enqueue(((handle_state *)handle)->stream, run_product, &p, sizeof p);
    }
    *(count == 1 ? &stand_in.single_products : &stand_in.batched_products) += 1;
    return BLAS_OK;
}

blas_status cublasGemmEx(blas_handle handle, blas_operation op_a, blas_operation op_b, int m, int n,
                         int k, const void *alpha, const void *a, blas_data_type type, int lda,
                         const void *b, blas_data_type type_b, int ldb, const void *beta, void *c,
                         blas_data_type type_c, int ldc, blas_compute_type sums,
                         blas_algorithm algorithm) {
    return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type, lda, 1, b,
                                      type_b, ldb, 1, beta, c, type_c, ldc, 1, 1, sums, algorithm);
}

#ifndef BEFORE_CUDA_12_5
typedef struct {
    const int *op_a, *op_b, *m, *n, *k, *lda, *ldb, *ldc, *sizes;
    const void *alpha, *beta, *pointers[3];
    blas_data_type type;
    int count;
} groups;

static void run_groups(const void *argument) {
    const groups *all = argument;
    for (int g = 0, member = 0; g < all->count; g++)
        for (const int end = member + all->sizes[g]; member < end; member++) {
            const void *matrices[3];
            const size_t depth = (size_t)all->k[g] * bytes_of(all->type),
                         alignment = bytes_of(all->type) > 2 ? 1
                                     : depth % 16 == 0       ? 16
                                     : depth % 4 == 0        ? 4
                                                             : 1;
            for (int i = 0; i < 3; i++) {
                const char *array =
                    host_view(all->pointers[i], (size_t)(member + 1) * sizeof(void *));
                matrices[i] = array ? ((const void *const *)array)[member] : NULL;
                REQUIRE((uintptr_t)matrices[i] % alignment == 0);
            }
            const product p = {all->type,
                               all->op_a[g],
                               all->op_b[g],
                               all->m[g],
                               all->n[g],
                               all->k[g],
                               all->lda[g],
                               all->ldb[g],
                               all->ldc[g],
                               scalar(all->alpha, all->type, g),
                               scalar(all->beta, all->type, g),
                               matrices[0],
                               matrices[1],
                               matrices[2]};
            if (has_valid_sizes(&p))
                run_product(&p);
        }
}

blas_status cublasGemmGroupedBatchedEx(blas_handle handle, const blas_operation *op_a,
                                       const blas_operation *op_b, const int *m, const int *n,
                                       const int *k, const void *alpha, const void *const *a,
                                       blas_data_type type, const int *lda, const void *const *b,
                                       blas_data_type type_b, const int *ldb, const void *beta,
                                       void *const *c, blas_data_type type_c, const int *ldc,
                                       int count, const int *sizes, blas_compute_type sums) {
    if (!may_use(handle))
        return FAILED;
    if (stand_in.refuses_groups)
        return BLAS_NOT_SUPPORTED;
    const void *host_arrays[] = {op_a, op_b, m, n, k, alpha, lda, ldb, beta, ldc, sizes};
    for (size_t i = 0; i < sizeof host_arrays / sizeof *host_arrays; i++)
        if (!REQUIRE(is_host_address(host_arrays[i])))
            return INVALID;
    if (!has_valid_types(handle, type, type_b, type_c, sums) ||
        !REQUIRE(count > 0 && !stand_in.is_capturing))
        return INVALID;
    const groups all = {op_a,  op_b,  m,    n,
                        k,     lda,   ldb,  ldc,
                        sizes, alpha, beta, {(const void *)a, (const void *)b, (const void *)c},
                        type,  count};
    enqueue(((handle_state *)handle)->stream, run_groups, &all, sizeof all);
    return stand_in.grouped_products++, BLAS_OK;
}
#endif
