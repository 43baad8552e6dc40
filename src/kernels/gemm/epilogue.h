/* What becomes of a tile's sums. The linear steps and relu^2 on float32 stay in registers. Other
 * activations and dtypes take the tile through the first cache, which keeps the code small. */
#pragma once

#include "kernels/body/elements.h"
#include "kernels/body/fetch.h"
#include "kernels/gemm/activation.h"

enum { TILE_COLS = TILE_VECTORS * VF_LANES };

/* Where a tile lies, and its operands. `lanes` is below VF_LANES only in a ragged last column. */
typedef struct {
    const float *a, *b;
    int64_t a_row, a_depth, row, col;
    int lanes;
    fetch_stream *stream;
    line_cursor *cursor;
} tile_place;

/* Constant bounds let Clang unroll these before it inlines; the sums would stay in memory
 * otherwise. */
#define EACH_VECTOR(j)                         \
    UNROLL                                     \
    for (int64_t j = 0; j < TILE_VECTORS; j++) \
        if (j < vectors)
#define EACH_ROW(i)                     \
    UNROLL                              \
    for (int i = 0; i < TILE_ROWS; i++) \
        if (i < rows)
#define EACH_SUM(i, j) \
    EACH_ROW (i)       \
        EACH_VECTOR (j)

/* Asks for a tile's part of a matrix before its multiply-adds, so that its end need not wait. */
ALWAYS_INLINE void fetch_tile(const void *data, int64_t stride, int64_t bytes, const tile_place *at,
                              int rows, int vectors) {
    EACH_SUM (i, j) {
        if (j * VF_LANES % LINE_FLOATS == 0)
            prefetch_past(data, ((at->row + i) * stride + at->col + j * VF_LANES) * bytes);
    }
}

static __attribute__((noinline)) void fetch_finish_inputs(const block_product *p,
                                                          const tile_place *at, int rows) {
    const epilogue *e = &p->epilogue;
    const int64_t bytes = dtype_bytes(p->c_dtype);
    for (int64_t i = at->row; i < at->row + rows; i++)
        for (int64_t j = at->col * bytes; j < (at->col + TILE_COLS) * bytes; j += CACHE_LINE) {
            if (e->finish == FINISH_RELU2_GRADIENT)
                prefetch_past(e->saved, i * p->c_stride * bytes + j);
            else
                prefetch_past(e->z, i * e->z_stride * bytes + j);
            if (e->factor)
                prefetch_past(e->factor, i * e->z_stride * bytes + j);
        }
}

/* All that the epilogue will touch; C only if `fetches_c`. Call it while no sums are live. */
ALWAYS_INLINE void fetch_for_epilogue(const block_product *p, const tile_place *at, int rows,
                                      int vectors, bool fetches_c) {
    const epilogue *e = &p->epilogue;
    if (e->finish == FINISH_RELU2_GRADIENT || finish_has_z(e->finish))
        fetch_finish_inputs(p, at, rows);
    if (e->addend)
        fetch_tile(e->addend, e->addend_stride, sizeof(float), at, rows, vectors);
    if (fetches_c && e->addend != p->c)
        fetch_tile(p->c, p->c_stride, p->c_dtype == ORTHIC_FLOAT32 ? 4 : 2, at, rows, vectors);
}

/* The square root of a rounded square is exact. */
static inline vf vf_relu2_slope(vf output) {
    const vf relu = vf_sqrt(output);
    return vf_add(relu, relu);
}

/* Returns x as it was stored, so that both passes see the same value. */
ALWAYS_INLINE vf store_rounded(orthic_dtype dtype, void *array, int64_t at, vf x, int64_t left) {
    vf_store_as(dtype, array, at, x, left, false);
    return dtype == ORTHIC_FLOAT32 ? x : vf_load_as(dtype, array, at, left);
}

ALWAYS_INLINE vf finished(orthic_dtype dtype, finish_kind finish, const epilogue *e, vf sum,
                          int64_t c_at, int64_t z_at, int64_t left) {
    if (finish == FINISH_NONE)
        return sum;
    if (finish == FINISH_RELU2)
        return vf_relu2(sum);
    if (finish == FINISH_RELU2_GRADIENT)
        return vf_mul(sum, vf_relu2_slope(vf_load_as(dtype, e->saved, c_at, left)));
    const bool is_forward = finish == FINISH_ACTIVATION;
    const vf z = is_forward && !e->factor ? store_rounded(dtype, e->z, z_at, sum, left)
                                          : vf_load_as(dtype, e->z, z_at, left);
    vf slope, value = vf_activated(e->activation, z, &slope);
    if (e->factor) {
        const vf factor = is_forward ? store_rounded(dtype, e->factor, z_at, sum, left)
                                     : vf_load_as(dtype, e->factor, z_at, left);
        if (!is_forward)
            vf_store_as(dtype, e->factor, z_at, vf_mul(value, sum), left, false);
        slope = vf_mul(slope, factor), value = vf_mul(value, factor);
    }
    if (!is_forward)
        vf_store_as(dtype, e->z, z_at, vf_mul(slope, sum), left, false);
    return value;
}

/* A tile's sums after the linear steps. */
typedef struct {
    _Alignas(CACHE_LINE) float sums[TILE_ROWS][TILE_COLS];
    int64_t row, col, rows, cols;
} stored_tile;

/* What `finished` gives for SwiGLU and GeGLU, on rows of a tile's full width. One loop would be a
 * chain too long for the processor to overlap with the next, so this has three. */
ALWAYS_INLINE void finish_gated(orthic_dtype dtype, activation_kind kind, bool is_forward,
                                const block_product *p, const stored_tile *t) {
    const int64_t rows = t->rows, stride = p->c_stride, z_stride = p->epilogue.z_stride,
                  z_at = t->row * z_stride + t->col;
    void *c = element_at(p->c, dtype, t->row * stride + t->col),
         *z = element_at(p->epilogue.z, dtype, z_at),
         *factors = element_at(p->epilogue.factor, dtype, z_at);
    vf inputs[TILE_ROWS][TILE_VECTORS], x_slopes[TILE_ROWS][TILE_VECTORS],
        gates[TILE_ROWS][TILE_VECTORS];
    const int vectors = TILE_VECTORS;
    for (int64_t i = 0; i < rows; i++)
        EACH_VECTOR (j) {
            inputs[i][j] = vf_load_as(dtype, z, i * z_stride + j * VF_LANES, VF_LANES);
            gates[i][j] =
                vf_sigmoid_denominator(gate_argument(kind, inputs[i][j], &x_slopes[i][j]));
        }
    for (int64_t i = 0; i < rows; i++)
        EACH_VECTOR (j) {
            gates[i][j] = vf_div(vf_splat(1), gates[i][j]);
            if (is_forward)
                vf_store_as(dtype, factors, i * z_stride + j * VF_LANES,
                            vf_load(&t->sums[i][j * VF_LANES]), VF_LANES, false);
        }
    for (int64_t i = 0; i < rows; i++)
        EACH_VECTOR (j) {
            const int64_t at = i * z_stride + j * VF_LANES;
            const vf sum = vf_load(&t->sums[i][j * VF_LANES]),
                     value = vf_mul(inputs[i][j], gates[i][j]),
                     factor = vf_load_as(dtype, factors, at, VF_LANES);
            if (!is_forward) {
                const vf slope =
                    vf_mul(gated_slope(gates[i][j],
                                       kind == ACTIVATION_SILU ? inputs[i][j] : x_slopes[i][j]),
                           factor);
                vf_store_as(dtype, factors, at, vf_mul(value, sum), VF_LANES, false);
                vf_store_as(dtype, z, at, vf_mul(slope, sum), VF_LANES, false);
            }
            vf_store_as(dtype, c, i * stride + j * VF_LANES, vf_mul(value, factor), VF_LANES,
                        false);
        }
}

ALWAYS_INLINE void finish_stored_as(orthic_dtype dtype, finish_kind finish, const block_product *p,
                                    const stored_tile *t) {
    const epilogue e = p->epilogue; /* copies, which the stores cannot alias */
    const int64_t rows = t->rows, cols = t->cols, stride = p->c_stride;
    void *c = p->c;
    int64_t c_at = t->row * stride + t->col, z_at = t->row * e.z_stride + t->col;
    if (dtype != ORTHIC_FLOAT16 && finish_has_z(finish) && e.factor &&
        e.activation != ACTIVATION_RELU2 && cols == TILE_COLS) {
        if (e.activation == ACTIVATION_SILU)
            finish_gated(dtype, ACTIVATION_SILU, finish == FINISH_ACTIVATION, p, t);
        else
            finish_gated(dtype, ACTIVATION_GELU, finish == FINISH_ACTIVATION, p, t);
        return;
    }
    if (dtype == ORTHIC_BFLOAT16 && !finish_has_z(finish) && cols == TILE_COLS) {
        for (int64_t i = 0; i < rows; i++, c_at += stride) { /* so cheap that tests of edges show */
            UNROLL
            for (int64_t j = 0; j < TILE_COLS; j += VF_LANES)
                vf_store_as(
                    dtype, c, c_at + j,
                    finished(dtype, finish, &e, vf_load(&t->sums[i][j]), c_at + j, 0, VF_LANES),
                    VF_LANES, false);
        }
        return;
    }
    for (int64_t i = 0; i < rows; i++, c_at += stride, z_at += e.z_stride)
        for (int64_t j = 0; j < cols; j += VF_LANES)
            vf_store_as(
                dtype, c, c_at + j,
                finished(dtype, finish, &e, vf_load(&t->sums[i][j]), c_at + j, z_at + j, cols - j),
                cols - j, false);
}

ALWAYS_INLINE void finish_stored_in(orthic_dtype dtype, const block_product *p,
                                    const stored_tile *t) {
    switch (p->epilogue.finish) {
    case FINISH_NONE: finish_stored_as(dtype, FINISH_NONE, p, t); break;
    case FINISH_RELU2: finish_stored_as(dtype, FINISH_RELU2, p, t); break;
    case FINISH_RELU2_GRADIENT: finish_stored_as(dtype, FINISH_RELU2_GRADIENT, p, t); break;
    case FINISH_ACTIVATION: finish_stored_as(dtype, FINISH_ACTIVATION, p, t); break;
    default: finish_stored_as(dtype, FINISH_ACTIVATION_GRADIENT, p, t); break;
    }
}

static __attribute__((noinline)) void finish_stored(const block_product *p, const stored_tile *t) {
    if (p->c_dtype == ORTHIC_FLOAT32)
        finish_stored_in(ORTHIC_FLOAT32, p, t);
    else if (p->c_dtype == ORTHIC_BFLOAT16)
        finish_stored_in(ORTHIC_BFLOAT16, p, t);
    else
        finish_stored_in(ORTHIC_FLOAT16, p, t);
}

ALWAYS_INLINE void add_low_rank_term(const low_rank_term *term, const tile_place *at,
                                     vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors,
                                     int lanes) {
    const int64_t stride = term->left_stride, right_stride = term->right_stride;
    const float *left = term->left + at->row * stride, *right = term->right + at->col;
#pragma GCC unroll 1
    for (const float *end = left + term->rank; left < end; left++, right += right_stride) {
        vf right_row[TILE_VECTORS];
        EACH_VECTOR (j)
            right_row[j] = vf_load_upto(right + j * VF_LANES, lanes);
        EACH_ROW (i) {
            const vf factor = vf_splat(left[i * stride]);
            EACH_VECTOR (j)
                sums[i][j] = vf_before_loads(vf_fma(factor, right_row[j], sums[i][j]));
        }
    }
}

ALWAYS_INLINE void apply_linear_steps(const block_product *p, const tile_place *at,
                                      vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors,
                                      int lanes) {
    const epilogue *e = &p->epilogue;
    if (p->a_scales) {
        EACH_SUM (i, j)
            sums[i][j] = vf_mul(sums[i][j], vf_mul(vf_splat(p->a_scales[at->row + i]),
                                                   vf_load(p->b_scales + at->col + j * VF_LANES)));
    }
    if (e->alpha != 1) {
        EACH_SUM (i, j)
            sums[i][j] = vf_mul(sums[i][j], vf_splat(e->alpha));
    }
    if (e->addend) {
        const float *addend = (const float *)e->addend + at->row * e->addend_stride + at->col;
        EACH_SUM (i, j) {
            vf old = vf_load_upto(addend + i * e->addend_stride + j * VF_LANES, lanes);
            sums[i][j] = vf_fma(old, vf_splat(e->beta), sums[i][j]);
        }
    }
    if (p->bias) {
        const float *bias = (const float *)p->bias + at->col;
        EACH_SUM (i, j)
            sums[i][j] = vf_add(sums[i][j], vf_load_upto(bias + j * VF_LANES, lanes));
    }
    if (e->term.rank > 0)
        add_low_rank_term(&e->term, at, sums, rows, vectors, lanes);
}

ALWAYS_INLINE void finish_tile(const block_product *p, const tile_place *at,
                               vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors, int lanes) {
    const epilogue *e = &p->epilogue;
    const int64_t stride = p->c_stride, corner = at->row * stride + at->col;
    apply_linear_steps(p, at, sums, rows, vectors, lanes);
    if (p->c_dtype != ORTHIC_FLOAT32 || finish_has_z(e->finish)) {
        stored_tile t;
        t.row = at->row, t.col = at->col, t.rows = rows, t.cols = (vectors - 1) * VF_LANES + lanes;
        EACH_SUM (i, j)
            vf_store(&t.sums[i][j * VF_LANES], sums[i][j]);
        finish_stored(p, &t);
        return;
    }
    if (e->finish == FINISH_RELU2) {
        EACH_SUM (i, j)
            sums[i][j] = vf_relu2(sums[i][j]);
    } else if (e->finish == FINISH_RELU2_GRADIENT) {
        const float *saved = (const float *)e->saved + corner;
        EACH_SUM (i, j)
            sums[i][j] = vf_mul(
                sums[i][j], vf_relu2_slope(vf_load_upto(saved + i * stride + j * VF_LANES, lanes)));
    }
    float *c = (float *)p->c + corner;
    EACH_SUM (i, j)
        vf_store_upto(c + i * stride + j * VF_LANES, sums[i][j], lanes);
}

/* The columns of C that rows [row, row + rows) need. */
static inline int64_t needed_cols(const block_product *p, int64_t row, int64_t rows) {
    return p->lower ? min_i64(p->n, round_up(row + rows + p->diagonal, VF_LANES)) : p->n;
}
