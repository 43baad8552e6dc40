/* A matrix that is packed ahead has the panels of each block of the sum in turn, and then the
 * scales of each. So what a thread reads at once is contiguous. */
#include "matmul/packed.h"

#include "threads/parallel.h"

enum { TASK_COLS = 256 };

void float8_factors(const matrix *operand, int64_t first, int64_t count, float *factors) {
    for (int64_t i = 0; i < count; i++)
        factors[i] = 1 / operand->scales[operand->has_many_scales ? first + i : 0];
}

/* Through float32 on the stack, a few panels at a time. */
static __attribute__((noinline)) void pack_quantized(const matmul_problem *p, matrix from,
                                                     int64_t depth, int64_t cols, packed_block to) {
    enum { MOST_COLS = 64, MOST_DEPTH = 2 * MAX_A_STEPS };
    _Alignas(CACHE_LINE) float strip[MOST_COLS * MOST_DEPTH];
    const microkernel *kernel = p->blocks.kernel;
    const bool is_by_rows = from.col == 1;
    const int64_t each = max_i64(kernel->nr, is_by_rows ? QUANTIZED_GROUP : LINE_FLOATS);
    for (int64_t col = 0; col < cols; col += each) {
        const int64_t width = min_i64(each, cols - col);
        const matrix part = submatrix(from, 0, col), stored = is_by_rows ? part : transposed(part),
                     dense = by_rows(strip, is_by_rows ? width : depth);
        p->blocks.kernels->dequantize_rows(&stored, is_by_rows ? depth : width, dense.row, strip);
        kernel->pack_b(&(packing){.from = is_by_rows ? transposed(dense) : dense,
                                  .rows = width,
                                  .depth = depth,
                                  .to = (float *)to.panels + col / kernel->nr * to.panel_stride,
                                  .panel_stride = to.panel_stride,
                                  .scales = element_at(to.scales, ORTHIC_FLOAT32, col)});
    }
}

void pack_b_block(const matmul_problem *p, int64_t start, int64_t depth, int64_t col, int64_t cols,
                  packed_block to) {
    if (p->b.bits) {
        pack_quantized(p, submatrix(p->b, start, col), depth, cols, to);
        return;
    }
    if (dtype_is_float8(p->b.dtype))
        float8_factors(&p->b, col, cols, to.scales);
    p->blocks.kernel->pack_b(&(packing){.from = transposed(submatrix(p->b, start, col)),
                                        .rows = cols,
                                        .depth = depth,
                                        .gain = p->b_gain ? p->b_gain + col : NULL,
                                        .bias = p->b_bias ? p->b_bias + col : NULL,
                                        .to = to.panels,
                                        .panel_stride = to.panel_stride,
                                        .scales = to.scales});
}

static int64_t padded_cols(const matmul_problem *p) {
    return p->b.layout.kernel ? p->b.layout.cols : round_up(p->n, p->blocks.kernel->nr);
}

static int64_t panels_bytes(const matmul_problem *p) {
    const microkernel *kernel = p->blocks.kernel;
    return padded_cols(p) * packed_steps(kernel, p->k) * dtype_bytes(sum_dtype(kernel));
}

static int64_t member_bytes(const matmul_problem *p) {
    const int64_t scales =
        has_scales(p->blocks.kernel, &p->b) ? ceil_div(p->k, p->blocks.depth) * padded_cols(p) : 0;
    return round_up(panels_bytes(p) + scales * (int64_t)sizeof(float), CACHE_LINE);
}

static packed_block block_in(const matmul_problem *p, char *packed, int64_t start, int64_t col) {
    const microkernel *kernel = p->blocks.kernel;
    const int64_t steps = packed_steps(kernel, min_i64(p->blocks.depth, p->k - start));
    packed_block block = {
        .panels = element_at(packed, sum_dtype(kernel),
                             packed_steps(kernel, start) * padded_cols(p) + col * steps),
        .panel_stride = steps * kernel->nr};
    if (has_scales(kernel, &p->b))
        block.scales =
            (float *)(packed + panels_bytes(p)) + start / p->blocks.depth * padded_cols(p) + col;
    return block;
}

packed_block packed_block_at(const matmul_problem *p, int64_t start, int64_t col) {
    return block_in(p, p->b.data, start, p->b.layout.first_col + col);
}

/* With the blocking of many rows. */
static matmul_problem planned(const orthic_context *context, const matmul_problem *like) {
    matmul_problem p = *like;
    p.m = MANY_ROWS;
    p.blocks = blocking_of(context, &p);
    return p;
}

int64_t packed_b_bytes(const orthic_context *context, const matmul_problem *like, int64_t count) {
    const matmul_problem p = planned(context, like);
    return size_mul(member_bytes(&p), count);
}

typedef struct {
    matmul_problem problem;
    char *room;
    int64_t strips, blocks; /* of each member */
} pack_job;

static void pack_task(void *argument, int64_t task, orthic_context *worker) {
    (void)worker;
    const pack_job *job = argument;
    matmul_problem p = job->problem;
    const int64_t member = task / job->blocks / job->strips,
                  col = task / job->blocks % job->strips * TASK_COLS,
                  start = task % job->blocks * p.blocks.depth;
    p.b = batch_member(p.b, member);
    pack_b_block(&p, start, min_i64(p.blocks.depth, p.k - start), col,
                 min_i64(TASK_COLS, p.n - col),
                 block_in(&p, job->room + member * member_bytes(&p), start, col));
}

matrix pack_b_ahead(orthic_context *context, const matmul_problem *like, int64_t count,
                    void *room) {
    pack_job job = {.problem = planned(context, like), .room = room};
    const matmul_problem *p = &job.problem;
    job.strips = ceil_div(p->n, TASK_COLS), job.blocks = ceil_div(p->k, p->blocks.depth);
    parallel_for(context, count * job.strips * job.blocks, pack_task, &job);
    return (matrix){.data = room,
                    .step = member_bytes(p) / dtype_bytes(p->b.dtype),
                    .dtype = p->b.dtype,
                    .layout = {.kernel = p->blocks.kernel,
                               .depth = p->blocks.depth,
                               .cols = (int32_t)padded_cols(p)}};
}

/* With a few rows, a B that needs no rounding is summed in another order. */
matrix prefer_packed(const orthic_context *context, const matmul_problem *plain,
                     const matrix *packed) {
    if (packed->layout.is_required)
        return *packed;
    if (!packed->data || packed->layout.kernel != kernel_for(context, plain))
        return plain->b;
    return plain->m > ROWS_WORTH_PACKING || packed->layout.kernel->format != FORMAT_FLOAT32
               ? *packed
               : plain->b;
}
