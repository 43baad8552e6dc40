#include "scaling/counting_kernels.h"

#include <string.h>

#include "kernels/kernels.h"
#include "scaling/virtual_threads.h"

/* The kernels need only their sizes. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

enum { VECTOR = 16, NR = 4 * VECTOR };

work_counts *current_counts;

static void charge(int64_t multiply_adds) {
    virtual_spend((double)multiply_adds / MULTIPLY_ADDS_PER_SECOND);
}

/* `passes` counts each read and each write of an array. */
static float stream(int64_t elements, int passes) {
    charge(elements * passes * STREAMED_COST);
    return 1;
}

static void pack(int64_t elements) {
    current_counts->packed_bytes += (double)elements * sizeof(float);
    charge(elements * PACKED_COST);
}

static void pack_a(const packing *block) { pack(block->rows * block->depth); }

static void pack_b(const packing *block) {
    current_counts->packed_b_bytes += (double)(block->rows * block->depth) * sizeof(float);
    pack(block->rows * block->depth);
}

/* A thread keeps its block of B from one call to the next. A ragged vector costs a whole one. */
static void run(const block_product *p) {
    static const void *last_b[MAX_THREADS];
    int64_t elements = 0;
    for (int64_t row = 0; row < p->m; row += TILE_ROWS) {
        const int64_t rows = min_i64(TILE_ROWS, p->m - row),
                      cols = p->lower ? min_i64(p->n, max_i64(0, row + rows + p->diagonal)) : p->n;
        elements += rows * round_up(cols, VECTOR);
    }
    const bool has_b = last_b[virtual_thread()] == p->b;
    last_b[virtual_thread()] = p->b;
    current_counts->multiply_adds += (double)(elements * p->k);
    if (finish_has_z(p->epilogue.finish)) /* z and the factor, read or written */
        stream(elements,
               (p->epilogue.factor ? 2 : 1) * (p->epilogue.finish == FINISH_ACTIVATION ? 1 : 2));
    if (p->a_buffer)
        pack(p->m * p->k);
    charge(elements * p->k +
           OPERAND_COST * (elements + (p->a_buffer ? 0 : p->m * p->k) + (has_b ? 0 : p->k * p->n)));
}

static void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t cols, float *to,
                      int64_t to_stride) {
    charge(rows * cols * PACKED_COST);
}

static void mirror(float *square, int64_t stride, int64_t size) {
    charge(size * size / 2 * PACKED_COST);
}

static float dot(const float *x, const float *y, int64_t count) { return stream(count, 2); }
static double sum_squares(const float *x, int64_t count) { return stream(count, 1); }
static void scale(float *out, float a, const float *x, int64_t count) { stream(count, 2); }

static void combine(float *out, float a, const float *x, float b, const float *y, int64_t count) {
    stream(count, 3);
}

static void affine(float *y, const float *x, const float *gain, const float *bias, int64_t count) {
    stream(count, 2);
}

static void add_scaled(float *sums, const float *x, const float *factor, int64_t count) {
    stream(count, factor ? 2 : 1);
}

static void norm(const norm_rows *job) {
    int passes = 0;
    for (norm_matrix m = 0; m < NORM_MATRICES; m++)
        passes += job->at[m].data != NULL;
    stream(job->rows * job->width, passes);
}

static void rotate(float *x, int64_t heads, int64_t half, const float *cos, const float *sin,
                   float direction) {
    stream(2 * heads * half, 2);
}

/* The scores are in the core's cache; one pass stands for their exponentials. */
static void causal_softmax(float *scores, int64_t keys, int64_t visible, int64_t window, float *max,
                           float *sum, float *correction) {
    for (int i = 0; i < QUERY_GROUP; i++)
        max[i] = 0, sum[i] = correction[i] = 1;
    stream(keys * QUERY_GROUP, 1);
}

static void causal_softmax_gradient(float *scores, float *dp, int64_t keys, int64_t visible,
                                    int64_t window, const float *logsumexp, const float *delta) {
    stream(keys * QUERY_GROUP, 1);
}

static float cross_entropy(float *logits, int64_t count, int64_t target, float weight) {
    return stream(count, 3);
}

static void momentum(float *m, const float *g, float *out, int64_t count, float mu, float factor,
                     bool nesterov) {
    stream(count, 4);
}

static void descend(float *w, const float *u, int64_t count, float decay, float step,
                    bool cautious) {
    stream(count, 3);
}

static void adamw(float *w, const float *g, float *m, float *v, int64_t count,
                  const elementwise_constants *constants) {
    stream(count, 7);
}

static const gemm_kernels counting_gemm = {.float32 = {.format = FORMAT_FLOAT32,
                                                       .mr = TILE_ROWS,
                                                       .nr = NR,
                                                       .mc = PACKED_ROWS,
                                                       .kc = MAX_A_STEPS,
                                                       .kr = 1,
                                                       .kc_transposed = 256,
                                                       .pack_a = pack_a,
                                                       .pack_b = pack_b,
                                                       .run = run}};

/* Only what a float32 step of a dense model calls. A crash at address 0 asks for a further one. */
static const kernel_table counting_kernels = {.gemm = &counting_gemm,
                                              .transpose = transpose,
                                              .mirror = mirror,
                                              .dot = dot,
                                              .sum_squares = sum_squares,
                                              .scale = scale,
                                              .combine = combine,
                                              .affine = affine,
                                              .add_scaled = add_scaled,
                                              .norm = norm,
                                              .norm_gradient = norm,
                                              .rotate = rotate,
                                              .causal_softmax = causal_softmax,
                                              .causal_softmax_gradient = causal_softmax_gradient,
                                              .cross_entropy = cross_entropy,
                                              .momentum = momentum,
                                              .descend = descend,
                                              .adamw = adamw};

const kernel_table *kernels_of(const orthic_context *context) { return &counting_kernels; }

const microkernel *microkernel_of(const orthic_context *context, operand_format format) {
    return &counting_gemm.float32;
}

bool multiplies_bf16(const orthic_context *context) { return false; }

operand_format sixteen_bit_format(const orthic_context *context, int64_t least_side) {
    return FORMAT_FLOAT32;
}
// NOLINTEND(misc-unused-parameters)

// NOLINTBEGIN(misc-use-internal-linkage,readability-redundant-parentheses): for the linker
__typeof__(memset) __real_memset, __wrap_memset;
__typeof__(memcpy) __real_memcpy, __wrap_memcpy;

void *__wrap_memset(void *to, int value, size_t bytes) {
    if (current_counts)
        stream((int64_t)(bytes / sizeof(float)), 1);
    return __real_memset(to, value, bytes);
}

void *__wrap_memcpy(void *restrict to, const void *restrict from, size_t bytes) {
    if (current_counts)
        stream((int64_t)(bytes / sizeof(float)), 2);
    return __real_memcpy(to, from, bytes);
}
// NOLINTEND(misc-use-internal-linkage,readability-redundant-parentheses)
