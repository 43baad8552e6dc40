/* Segment products on a GPU. A bias is a product with a column of ones, and so is its gradient. */
#include "cuda/gemm.h"
#include "matmul/segments.h"

/* A launch takes about as long as this many multiply-adds. Not tuned on a GPU. */
#define LAUNCH_WORK 1e8
enum { LEAST_GROUP = 4 };

/* One for each segment that has rows. With `ones`, those stand in for the left factor. */
static int64_t list_products(const segment_problem *p, void *ones, double beta, gpu_product *list) {
    int64_t count = 0;
    for (int64_t s = 0, row = 0; s < p->count; row += p->lengths[s++]) {
        const matrix left = ones ? typed_rows(ones, p->right.dtype, 1) : submatrix(p->left, row, 0),
                     right = submatrix(p->right, row, 0), own = batch_member(p->stack, s);
        gpu_product product = {.m = p->lengths[s],
                               .n = p->n,
                               .k = p->k,
                               .a = left,
                               .b = own,
                               .c = right,
                               .alpha = 1,
                               .beta = beta};
        if (p->writes_stack) {
            product.m = p->k, product.k = p->lengths[s];
            product.a = transposed(left), product.b = right, product.c = own;
        }
        if (p->lengths[s] > 0)
            list[count++] = product;
    }
    return count;
}

static void multiply(gpu *g, const segment_problem *p, int64_t rows, void *ones, double beta,
                     gpu_product *list) {
    const int64_t count = list_products(p, ones, beta, list);
    const bool are_small = count >= LEAST_GROUP &&
                           (double)rows * (double)p->k * (double)p->n < LAUNCH_WORK * (double)count;
    const bool groups = p->strategy == ORTHIC_SEGMENTS_BY_SHAPE
                            ? are_small
                            : p->strategy == ORTHIC_SEGMENTS_GROUPED;
    if (groups && gpu_multiply_grouped(g, list, count))
        return;
    for (int64_t i = 0; i < count; i++)
        gpu_multiply(g, list[i], 1);
}

/* What cuBLAS does with an empty sum is not specified. */
static void clear_empty_segments(gpu *g, const segment_problem *p) {
    for (int64_t first = 0, end = 0; first < p->count; first = ++end) {
        while (end < p->count && p->lengths[end] == 0)
            end++;
        gpu_clear_matrices(g, batch_member(p->stack, first), p->k, p->n, end - first);
    }
}

static void spread_bias(gpu *g, const segment_problem *p, int64_t rows, void *ones,
                        gpu_product *list) {
    segment_problem bias = *p;
    bias.stack = p->bias, bias.k = 1;
    if (p->bias.step == 0)
        bias.lengths = &rows, bias.count = 1, bias.strategy = ORTHIC_SEGMENTS_ONE_BY_ONE;
    multiply(g, &bias, rows, ones, 0, list);
}

static void solve(gpu *g, const segment_problem *p, int64_t rows, gpu_product *list) {
    const bool has_bias = p->bias.data;
    if (p->n == 0)
        return;
    void *ones = gpu_ones(g, p->right.dtype, has_bias || p->left_is_ones ? rows : 0);
    if (p->writes_stack)
        clear_empty_segments(g, p);
    else if (has_bias)
        spread_bias(g, p, rows, ones, list);
    else if (p->k == 0)
        gpu_clear_matrices(g, p->right, rows, p->n, 1);
    if (p->k > 0)
        multiply(g, p, rows, p->left_is_ones ? ones : NULL, has_bias, list);
    gpu_free(g, ones);
}

orthic_status segments_multiply_on_gpu(orthic_context *context, int device,
                                       const segment_problem *problems, int count, int64_t rows,
                                       orthic_error *error) {
    if (count == 0)
        return ORTHIC_OK;
    gpu *g;
    TRY(scratch_reserve(&context->items, size_mul(problems->count + 1, sizeof(gpu_product)),
                        error));
    TRY(gpu_enter_checked(context, device, problems->right.dtype, &g, error));
    for (const segment_problem *p = problems; p < problems + count; p++)
        solve(g, p, rows, context->items.data);
    return gpu_leave(g, error);
}
