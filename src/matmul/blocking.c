#include "matmul/blocking.h"

#include <math.h>

enum {
    DEPTH_IN_PLACE = 1024, /* the longest block of a sum, where A is read as it lies */
    DEPTH_WORTH_GATHERING = 16,
    MOST_DOT_ROWS = 2 * TILE_ROWS, /* times a transposed B, fewer rows do not repay packing */
    LEAST_DOT_DEPTH = 16,
    LEAST_BF16_SIDE = 12,
    SHALLOW_MIN_FLOATS = 1 << 16,
    SHALLOW_DEPTH = 32,
    SHALLOW_WIDTH = 256,
    STAGED_WIDTH = 256, /* leaves a staged tile enough rows to repay packing B */
};

/* In float32 multiply-adds: of an operand's element, and of a result's. */
#define QUANTIZING_COST 24.0
#define SCALING_COST 4.0

static bool can_pack(const matrix *x) { return has_unit_stride(x) && x->dtype != ORTHIC_FLOAT16; }

double int8_time(const orthic_context *context, int64_t m, int64_t n, int64_t k) {
    if (m <= ROWS_WORTH_PACKING || n == 0 || k == 0)
        return INFINITY;
    const microkernel *kernel = microkernel_of(context, FORMAT_INT8);
    const double per_term =
        1 / kernel->speedup + QUANTIZING_COST / (double)m + QUANTIZING_COST / (double)n;
    return ((double)round_up(k, kernel->kr) * per_term + SCALING_COST) / (double)k;
}

static operand_format format_for(const orthic_context *context, const matmul_problem *p) {
    if (dtype_is_float8(p->a.dtype)) /* bfloat16 holds every float8 exactly */
        return FORMAT_BF16;
    if (p->arithmetic == FORMAT_16_BITS)
        return sixteen_bit_format(context, min_i64(p->m, min_i64(p->n, p->k)));
    return p->arithmetic == FORMAT_AUTO
               ? auto_format(context, rows_for_auto(p->m, p->b.bits > 0), p->n, p->k)
               : p->arithmetic;
}

const microkernel *kernel_for(const orthic_context *context, const matmul_problem *p) {
    if (p->b.layout.kernel)
        return p->b.layout.kernel;
    if (p->c.dtype == ORTHIC_FLOAT64)
        return microkernel_of(context, FORMAT_FLOAT64);
    const operand_format format = format_for(context, p);
    /* Operands that need no rounding gain nothing from a tile or a block that is mostly padding. */
    const bool is_padding = format == FORMAT_BF16 && p->a.dtype == ORTHIC_BFLOAT16 &&
                            p->b.dtype == ORTHIC_BFLOAT16 && min_i64(p->m, p->k) < LEAST_BF16_SIDE,
               is_possible = p->k > 0 && can_pack(&p->a) && can_pack(&p->b);
    return microkernel_of(context, is_possible && !is_padding ? format : FORMAT_FLOAT32);
}

static a_access access_of(const microkernel *kernel, const matmul_problem *p) {
    if (kernel->kc_transposed == 0 || p->a.dtype != ORTHIC_FLOAT32)
        return A_PACKED;
    return p->k > DEPTH_WORTH_GATHERING && p->a.row == 1 && p->a.col > 2 * kernel->mr ? A_GATHERED
                                                                                      : A_IN_PLACE;
}

static int64_t depth_limit(const blocking *b, const matmul_problem *p) {
    if (b->a != A_PACKED)
        return b->a == A_GATHERED ? b->kernel->kc_transposed
               : b->is_shallow    ? SHALLOW_DEPTH
                                  : DEPTH_IN_PLACE;
    /* Rows of A are cheap to pack again, and a bfloat16 C of one block needs no staging. */
    const operand_format format = b->kernel->format;
    return b->kernel->kc *
           ((format == FORMAT_BF16 || format == FORMAT_INT8) && p->a.col == 1 ? 2 : 1);
}

blocking blocking_of(const orthic_context *context, const matmul_problem *p) {
    const microkernel *kernel = kernel_for(context, p);
    blocking b = {.kernels = kernels_of(context), .kernel = kernel, .a = access_of(kernel, p)};
    if (b.a == A_IN_PLACE && p->b.dtype == ORTHIC_FLOAT32 && !p->b.layout.kernel && !p->b_gain) {
        b.by_dots = p->m <= MOST_DOT_ROWS && p->k >= LEAST_DOT_DEPTH && p->a.col == 1 &&
                    p->b.row == 1 && p->b.col != 1 && !p->symmetric && has_contiguous_c(p);
        /* Walking down whole columns of such a B would touch a page at each step. */
        b.is_shallow = p->b.col == 1 && p->m <= ROWS_WORTH_PACKING && p->k > SHALLOW_DEPTH &&
                       p->n > SHALLOW_MIN_FLOATS / p->k;
    }
    const int64_t limit = p->most_depth ? p->most_depth : depth_limit(&b, p);
    b.depth = p->b.layout.kernel ? p->b.layout.depth
              : p->k <= limit    ? max_i64(p->k, 1)
                                 : round_up(even_piece(p->k, limit), kernel->kr);
    const int64_t blocks = ceil_div(p->k, b.depth), parts = max_i64(p->sum_parts, 1);
    b.first = blocks * p->sum_part / parts * b.depth;
    b.end = min_i64(p->k, blocks * (p->sum_part + 1) / parts * b.depth);
    b.stages_c = !has_contiguous_c(p) || (p->c.dtype != sum_dtype(kernel) && b.depth < p->k);

    /* A block of B fills half of the second-level cache. Integers take more, since each strip
     * quantizes A anew. */
    const int64_t column_bytes = packed_steps(kernel, b.depth) * dtype_bytes(sum_dtype(kernel)),
                  room = context->l2_bytes / 4 * (is_integer_format(kernel->format) ? 3 : 2),
                  cols = min_i64(room, MAX_B_BYTES) / column_bytes,
                  most = b.is_shallow ? SHALLOW_WIDTH
                         : b.stages_c ? STAGED_WIDTH
                                      : MAX_STRIP_COLS;
    b.width = max_i64(1, min_i64(cols, most) / kernel->nr) * kernel->nr;
    b.is_a_near =
        context->threads == 1 && size_mul(p->m, p->k) <= context->l2_bytes / (int64_t)sizeof(float);
    return b;
}
