/* Products in bfloat16, int16 and float8. A thread converts a block of B as it packs it, and then a
 * few rows of A at a time. */
#include "matmul/matmul_words.h"

#include "base/tensor.h"

/* Whole tiles and whole vectors, and no more than the widest tile. */
enum { A_ROWS = 8 * TILE_ROWS, AMX_A_ROWS = 2 * AMX_ROWS, MOST_TILE_COLS = 64 };

/* A worker's packing buffer. */
typedef struct {
    float b[PACKED_B_FLOATS], b_scales[MAX_WORD_COLS];
    float a[MOST_TILE_COLS * LINE_WORDS], a_scales[MOST_TILE_COLS];
    float turned[MOST_TILE_COLS * LINE_WORDS]; /* one of them in the other's layout */
} word_buffers;
_Static_assert(sizeof(word_buffers) <= PACK_BYTES, "they share the buffer");

/* An operand as lines: element p of line i lies i * line_stride + p * depth_stride from `data`. */
typedef struct {
    word_kind kind;
    orthic_dtype dtype;
    const void *data;
    int64_t line_stride, depth_stride;
    const float8_operand *float8;
} line_source;

static line_source source_of(const matmul_problem *p, operand x, const float8_operand *float8) {
    if (float8->codes)
        return (line_source){p->plan.kind, float8->dtype, float8->codes, x.row, x.col, float8};
    return (line_source){p->plan.kind, ORTHIC_FLOAT32, x.data, x.row, x.col};
}

static bool is_along(const line_source *x) { return x->depth_stride == 1; }

static word_packing block_of(const line_source *x, int64_t line, int64_t lines, int64_t start,
                             int64_t depth, float *words, float *scales) {
    for (int64_t i = 0; x->float8 && i < lines; i++)
        scales[i] = 1 / x->float8->scales[(line + i) * x->float8->step];
    return (word_packing){
        x->kind,
        x->dtype,
        element_at(x->data, x->dtype, line * x->line_stride + start * x->depth_stride),
        is_along(x) ? x->line_stride : x->depth_stride,
        lines,
        depth,
        words,
        scales};
}

static void pack_rows(const kernel_table *kernels, const line_source *a, int64_t row, int64_t rows,
                      int64_t start, int64_t depth, word_buffers *to) {
    const word_packing block =
        block_of(a, row, rows, start, depth, is_along(a) ? to->a : to->turned, to->a_scales);
    const int64_t words = words_of(a->kind, depth), width = kernels->tile_cols;
    (is_along(a) ? kernels->pack_along : kernels->pack_across)(&block);
    for (int64_t i = 0; !is_along(a) && i < rows; i += width)
        kernels->transpose(to->turned + i * words, width, words, min_i64(width, rows - i),
                           to->a + i * LINE_WORDS, LINE_WORDS);
}

static void pack_columns(const kernel_table *kernels, const line_source *b, const claim *part,
                         int64_t start, int64_t depth, word_buffers *to) {
    if (!is_along(b)) {
        const word_packing block =
            block_of(b, part->col, part->cols, start, depth, to->b, to->b_scales);
        kernels->pack_across(&block);
        return;
    }
    const int64_t words = words_of(b->kind, depth), width = kernels->tile_cols;
    for (int64_t j = 0; j < part->cols; j += width) {
        const word_packing block = block_of(b, part->col + j, min_i64(width, part->cols - j), start,
                                            depth, to->turned, to->b_scales + j);
        kernels->pack_along(&block);
        kernels->transpose(to->turned, LINE_WORDS, block.lines, words, to->b + j * words, width);
    }
}

/* A from `row` on at this depth, or else the claim's first rows at the next. Float8 is a quarter of
 * the bytes, and is left to the processor. */
static upcoming_block next_rows(const claim *part, const line_source *a, int64_t row,
                                int64_t most_rows, int64_t start) {
    const matmul_problem *p = part->problem;
    if (row >= part->row + part->rows)
        row = part->row, start += p->plan.depth;
    if (start >= p->k || a->float8)
        return (upcoming_block){0};
    const int64_t rows = min_i64(most_rows, part->row + part->rows - row),
                  depth = min_i64(p->plan.depth, p->k - start);
    const float *corner = p->a.data + row * a->line_stride + start * a->depth_stride;
    return is_along(a) ? (upcoming_block){corner, rows, depth, a->line_stride}
                       : (upcoming_block){corner, depth, rows, a->depth_stride};
}

void multiply_by_words(orthic_context *worker, const claim *part, packed_block *held) {
    const kernel_table *kernels = kernels_of(worker);
    const matmul_problem *p = part->problem;
    const line_source a = source_of(p, p->a, &p->a8), b = source_of(p, transposed(p->b), &p->b8);
    word_multiplier *multiply = word_multiplier_of(worker, p->plan.kind);
    const int64_t a_rows = multiplies_with_amx(worker, a.kind) ? AMX_A_ROWS : A_ROWS;
    word_buffers *buffers = (word_buffers *)worker->pack;
    word_product w = {{.a = buffers->a, .b = buffers->b}};
    if (a.float8 || a.kind == WORDS_INT16)
        w.a_scales = buffers->a_scales, w.b_scales = buffers->b_scales;
    for (int64_t start = 0; start < p->k; start += p->plan.depth) {
        const int64_t depth = min_i64(p->plan.depth, p->k - start), end = part->row + part->rows;
        if (!is_held(held, part, start))
            pack_columns(kernels, &b, part, start, depth, buffers);
        for (int64_t row = part->row; row < end; row += a_rows) {
            w.product.m = min_i64(a_rows, end - row), w.product.k = words_of(a.kind, depth);
            w.product.n =
                p->symmetric ? min_i64(part->cols, row + w.product.m - part->col) : part->cols;
            w.product.upcoming = next_rows(part, &a, row + a_rows, a_rows, start);
            pack_rows(kernels, &a, row, w.product.m, start, depth, buffers);
            aim_at_c(p, row, part->col, start == 0, start + depth == p->k, &w.product);
            multiply(&w);
        }
    }
}
