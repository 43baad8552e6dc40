/* The check on first use: one product through each of the three calls. Its numbers are small
 * integers, so every dtype must get them exactly. */
#include "cuda/gemm.h"

enum { M = 3, N = 5, K = 8, BATCH = 2, STEP = 64 }; /* elements from one matrix to the next */
enum { A, B, OF_SINGLE, OF_BATCH, OF_GROUP, TENSORS };

typedef union {
    double f64[TENSORS * BATCH * STEP];
    float f32[TENSORS * BATCH * STEP];
} image;

static double first_value(int index) { return (index * 7 + index / 11) % 5 - 2; }

static orthic_tensor view_of(image *memory, orthic_dtype dtype) {
    return orthic_dense(memory, dtype, 1, (int64_t[]){COUNT_OF(memory->f64)});
}

static void fill(image *memory, orthic_dtype dtype) {
    const orthic_tensor all = view_of(memory, dtype);
    for (int i = 0; i < COUNT_OF(memory->f64); i++) {
        if (dtype == ORTHIC_FLOAT64)
            memory->f64[i] = first_value(i);
        else
            tensor_store(&all, i, 1, &(float){(float)first_value(i)});
    }
}

static bool is_right(image *memory, orthic_dtype dtype, int result) {
    const orthic_tensor all = view_of(memory, dtype);
    for (int s = 0; s < BATCH; s++)
        for (int i = 0; i < M * N; i++) {
            const int at = (result * BATCH + s) * STEP + i;
            double expected = -first_value(at);
            for (int p = 0; p < K; p++)
                expected += 2 * first_value((A * BATCH + s) * STEP + i / N * K + p) *
                            first_value((B * BATCH + s) * STEP + i % N * K + p);
            float f32 = 0;
            if (dtype != ORTHIC_FLOAT64)
                tensor_load(&all, at, 1, &f32);
            if ((dtype == ORTHIC_FLOAT64 ? memory->f64[at] : f32) != expected)
                return false;
        }
    return true;
}

static matrix member_of(void *memory, orthic_dtype dtype, int64_t batch, int64_t s,
                        int64_t stride) {
    matrix x = typed_rows(element_at(memory, dtype, (batch * BATCH + s) * STEP), dtype, stride);
    x.step = STEP;
    return x;
}

/* result = 2 a b' - result, from matrix s of the batch on. */
static gpu_product product_into(void *memory, orthic_dtype dtype, int64_t result, int64_t s) {
    return (gpu_product){.m = M,
                         .n = N,
                         .k = K,
                         .a = member_of(memory, dtype, A, s, K),
                         .b = transposed(member_of(memory, dtype, B, s, K)),
                         .c = member_of(memory, dtype, result, s, N),
                         .alpha = 2,
                         .beta = -1};
}

static void check(gpu *g, orthic_dtype dtype) {
    static const char *const calls[] = {[OF_SINGLE] = "cublasGemmEx",
                                        [OF_BATCH] = "cublasGemmStridedBatchedEx",
                                        [OF_GROUP] = "cublasGemmGroupedBatchedEx"};
    image host = {0};
    fill(&host, dtype);
    void *memory = gpu_allocate(g, sizeof host);
    gpu_upload(g, memory, &host, sizeof host);
    gpu_product each[BATCH];
    for (int s = 0; s < BATCH; s++) {
        gpu_multiply(g, product_into(memory, dtype, OF_SINGLE, s), 1);
        each[s] = product_into(memory, dtype, OF_GROUP, s);
    }
    gpu_multiply(g, product_into(memory, dtype, OF_BATCH, 0), BATCH);
    const bool has_grouped = gpu_multiply_grouped(g, each, BATCH);
    gpu_download(g, &host, memory, sizeof host);
    gpu_free(g, memory);
    gpu_wait(g);
    for (int result = OF_SINGLE; result < OF_GROUP + has_grouped && !gpu_has_failed(g); result++)
        if (!is_right(&host, dtype, result))
            error_set(&g->failure, ORTHIC_DEVICE,
                      "%s of cuBLAS %d.%d gets a known product of %s wrong on cuda:%d",
                      calls[result], g->api->blas_major, g->api->blas_minor, dtype_name(dtype),
                      g->index);
    g->is_checked[dtype] = !gpu_has_failed(g);
}

orthic_status gpu_enter_checked(orthic_context *context, int index, orthic_dtype dtype,
                                gpu **entered, orthic_error *error) {
    TRY(gpu_enter(context, index, entered, error));
    gpu *g = *entered;
    if (!g->is_checked[dtype])
        gpu_refuse_capture(g);
    if (!g->is_checked[dtype] && !gpu_has_failed(g))
        check(g, dtype);
    return gpu_has_failed(g) ? gpu_leave(g, error) : ORTHIC_OK;
}
