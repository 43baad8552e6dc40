/* Packs blocks of operands, and converts them to a microkernel's format on the way.
 *
 * A step of bf16 is elements 2 p and 2 p + 1, as they lie in memory. A step of int16 is an element
 * and the one a vector further on, so that pairing takes no shuffle. */
#pragma once

#include <float.h>

#include "kernels/body/float8.h"
#include "kernels/body/transpose.h"
#include "kernels/gemm/epilogue.h"

#define LARGEST_INT16 32767.0f
/* Rounding adds at most sqrt(512) / 2 to this norm of a row of int16. By the Cauchy-Schwarz
 * inequality the sum of two such rows' products then fits 32 bits. */
#define LARGEST_INT16_NORM 46300.0f
#define LEAST_SCALE 1e-37f /* its inverse is finite */

enum {
    PAIR_KC = 512,
    PAIR_KR = 32, /* what one of AMX's products takes */
    /* Steps taken at a time. Panels lie a multiple of the cache's period apart, so filling all of
     * them step by step would evict each cache line before it is full. */
    PACK_STEPS = 8,
};

/* Both fields are meant to be constants at each call. */
typedef struct {
    operand_format format;
    orthic_dtype dtype;
} conversion;

ALWAYS_INLINE int64_t steps_of(conversion c, const packing *p) {
    return format_steps(c.format, c.format == FORMAT_FLOAT32 ? 1 : PAIR_KR, p->depth);
}

/* Zeros past the `left` elements that remain, which may be none. */
ALWAYS_INLINE vf load_source(conversion c, const void *from, int64_t at, int64_t left) {
    if (__builtin_expect(left <= 0, 0))
        return vf_zero();
    return dtype_is_float8(c.dtype) ? vf_load_float8(c.dtype, (const uint8_t *)from + at, left)
                                    : vf_load_as(c.dtype, from, at, left);
}

/* The element in the upper half of its lane, with zeros below. */
ALWAYS_INLINE vbits upper_half(conversion c, vf x, vf factor) {
    if (c.format == FORMAT_INT16) /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */
        return vf_bits(vf_fma(x, factor, vf_splat(0x1.8p23f))) << 16;
    return vf_bits(c.dtype == ORTHIC_FLOAT32 ? vf_from_bfloat16(vf_to_bfloat16(x)) : x);
}

ALWAYS_INLINE vf paired(conversion c, vf first, vf second, vf factor) {
    return vf_of_bits(upper_half(c, first, factor) >> 16 | upper_half(c, second, factor));
}

/* At least the norm of `count` elements with that sum of squares and that largest magnitude, even
 * if the squares have underflowed or overflowed. */
static inline vf norm_bound(vf squares, vf largest, int64_t count) {
    return vf_min(vf_sqrt(vf_add(squares, vf_splat((float)count * FLT_MIN))),
                  vf_mul(largest, vf_splat(sqrtf((float)count))));
}

/* It is NaN if an element is not finite, and so are then all products of its row. */
static inline vf int16_scale(vf squares, vf largest, int64_t count) {
    const vf scale =
        vf_max(vf_mul(largest, vf_splat(1 / LARGEST_INT16)),
               vf_min(vf_mul(norm_bound(squares, largest, count), vf_splat(1 / LARGEST_INT16_NORM)),
                      vf_mul(largest, vf_splat(0x1p-10f)))); /* the bound may have overflowed */
    const vf poison = vf_add(vf_mul(largest, vf_zero()), vf_min(vf_zero(), squares));
    return vf_add(vf_max(vf_splat(LEAST_SCALE), scale), poison);
}

ALWAYS_INLINE vf int16_scale_of_row(conversion c, const void *from, int64_t depth) {
    enum { CHAINS = 4 };
    vf largest[CHAINS] = {0}, squares[CHAINS] = {0};
    for (int64_t at = 0; at < depth;) {
        UNROLL
        for (int i = 0; i < CHAINS; i++, at += VF_LANES) {
            const vf x = load_source(c, from, at, depth - at);
            largest[i] = vf_max(largest[i], vf_magnitude(x)), squares[i] = vf_fma(x, x, squares[i]);
        }
    }
    return int16_scale(vf_splat(vf_sum_lanes(
                           vf_add(vf_add(squares[0], squares[1]), vf_add(squares[2], squares[3])))),
                       vf_splat(vf_max_lanes(
                           vf_max(vf_max(largest[0], largest[1]), vf_max(largest[2], largest[3])))),
                       depth);
}

/* All steps of one contiguous row, up to a whole vector. */
ALWAYS_INLINE void pack_row(conversion c, const packing *p, int64_t row, float *to) {
    const void *from = element_at(p->from.data, c.dtype, row * p->from.row);
    const int64_t depth = p->depth, steps = steps_of(c, p);
    if (c.format == FORMAT_FLOAT32) {
        for (int64_t i = 0; i < depth; i += VF_LANES)
            vf_store(to + i, load_source(c, from, i, depth - i));
    } else if (c.format == FORMAT_BF16 && c.dtype == ORTHIC_BFLOAT16) {
        memcpy(to, from, (size_t)depth * sizeof(uint16_t));
        for (int64_t i = depth; i < 2 * steps; i++)
            memset((uint16_t *)to + i, 0, sizeof(uint16_t));
    } else if (c.format == FORMAT_BF16) {
        for (int64_t i = 0; i < 2 * steps; i += VF_LANES)
            vh_store((uint16_t *)to + i, vf_to_bfloat16(load_source(c, from, i, depth - i)));
    } else {
        const vf scale = int16_scale_of_row(c, from, depth), factor = vf_div(vf_splat(1), scale);
        vf_store_upto(p->scales + row, scale, 1);
        for (int64_t i = 0; i < steps; i += VF_LANES)
            vf_store(to + i,
                     paired(c, load_source(c, from, 2 * i, depth - 2 * i),
                            load_source(c, from, 2 * i + VF_LANES, depth - 2 * i - VF_LANES),
                            factor));
    }
}

/* A vector of rows that lie side by side. */
typedef struct {
    const void *from;
    int64_t stride, depth, left;
    bool has_gain;
    vf gain, bias, factor;
} row_group;

ALWAYS_INLINE row_group row_group_at(conversion c, const packing *p, int64_t row) {
    const int64_t left = p->rows - row;
    return (row_group){.from = element_at(p->from.data, c.dtype, row),
                       .stride = p->from.col,
                       .depth = p->depth,
                       .left = left,
                       .has_gain = p->gain,
                       .gain = p->gain ? vf_load_upto(p->gain + row, left) : vf_zero(),
                       .bias = p->bias ? vf_load_upto(p->bias + row, left) : vf_zero(),
                       .factor = vf_zero()};
}

ALWAYS_INLINE vf load_group(conversion c, const row_group *g, int64_t at) {
    if (__builtin_expect(at >= g->depth, 0))
        return vf_zero();
    const vf x = load_source(c, g->from, at * g->stride, g->left);
    if (!g->has_gain)
        return x;
    const vf y = vf_fma(x, g->gain, g->bias);
    return c.dtype == ORTHIC_BFLOAT16 ? vf_from_bfloat16(vf_to_bfloat16(y)) : y;
}

ALWAYS_INLINE vf group_step(conversion c, const row_group *g, int64_t step) {
    if (c.format == FORMAT_FLOAT32)
        return load_group(c, g, step);
    const bool is_integer = c.format == FORMAT_INT16;
    const int64_t at = is_integer ? step + (step & -VF_LANES) : 2 * step;
    return paired(c, load_group(c, g, at), load_group(c, g, at + (is_integer ? VF_LANES : 1)),
                  g->factor);
}

ALWAYS_INLINE void fetch_group(conversion c, const row_group *g, int64_t at) {
    if (at < g->depth)
        __builtin_prefetch(element_at(g->from, c.dtype, at * g->stride), 0, 2);
}

/* The scales of rows that lie side by side. */
ALWAYS_INLINE void find_group_scales(conversion c, const packing *p) {
    enum { AT_ONCE = 16, MOST_ROWS = 512 };
    vf all_squares[MOST_ROWS / VF_LANES];
    for (int64_t first = 0; first < p->rows; first += MOST_ROWS)
        for (int64_t start = 0; start < p->depth; start += AT_ONCE)
            for (int64_t row = first; row < min_i64(p->rows, first + MOST_ROWS); row += VF_LANES) {
                const row_group g = row_group_at(c, p, row);
                vf *kept = &all_squares[(row - first) / VF_LANES];
                vf largest[2] = {start ? vf_load(p->scales + row) : vf_zero(), vf_zero()},
                   squares[2] = {start ? *kept : vf_zero(), vf_zero()};
                UNROLL
                for (int i = 0; i < AT_ONCE; i++) {
                    if (row * dtype_bytes(c.dtype) % CACHE_LINE == 0)
                        fetch_group(c, &g, start + i + AT_ONCE);
                    const vf x = load_group(c, &g, start + i);
                    largest[i % 2] = vf_max(largest[i % 2], vf_magnitude(x));
                    squares[i % 2] = vf_fma(x, x, squares[i % 2]);
                }
                const vf both = vf_max(largest[0], largest[1]);
                *kept = vf_add(squares[0], squares[1]);
                vf_store(p->scales + row,
                         start + AT_ONCE < p->depth ? both : int16_scale(*kept, both, p->depth));
            }
}

ALWAYS_INLINE row_group scaled_group_at(conversion c, const packing *p, int64_t row) {
    row_group g = row_group_at(c, p, row);
    if (c.format == FORMAT_INT16)
        g.factor = vf_div(vf_splat(1), vf_load(p->scales + row));
    return g;
}

static __attribute__((noinline)) void transpose_square(const float *from, int64_t from_stride,
                                                       int64_t cols, float *to, int64_t to_stride) {
    if (cols >= VF_LANES)
        transpose_block(from, from_stride, VF_LANES, VF_LANES, to, to_stride);
    else
        transpose_block(from, from_stride, VF_LANES, cols, to, to_stride);
}

ALWAYS_INLINE void pack_a_as(conversion c, const packing *given) {
    const packing p = *given; /* a copy, which the stores cannot alias */
    float *to = p.to;
    if (p.from.col == 1) {
        for (int64_t row = 0; row < p.rows; row++)
            pack_row(c, &p, row, to + row * PACKED_A_STRIDE);
        return;
    }
    if (c.format == FORMAT_INT16)
        find_group_scales(c, &p);
    _Alignas(CACHE_LINE) float square[VF_LANES * VF_LANES];
    for (int64_t start = 0, steps = steps_of(c, &p); start < steps; start += VF_LANES)
        for (int64_t row = 0; row < p.rows; row += VF_LANES) {
            const row_group g = scaled_group_at(c, &p, row);
            for (int64_t i = 0; i < VF_LANES; i++)
                vf_store(square + i * VF_LANES, group_step(c, &g, start + i));
            transpose_square(square, VF_LANES, VF_LANES, to + row * PACKED_A_STRIDE + start,
                             PACKED_A_STRIDE);
        }
}

static inline float *panel_column(const packing *p, int64_t col) {
    return (float *)p->to + col / TILE_COLS * p->panel_stride + col % TILE_COLS;
}

/* B's columns are contiguous: a vector of them is converted on the stack, and then transposed. */
ALWAYS_INLINE void pack_b_columns(conversion c, const packing *p) {
    _Alignas(CACHE_LINE) float rows[VF_LANES * PACKED_A_STRIDE];
    const int64_t most = (c.format == FORMAT_FLOAT32 ? 1 : 2) * (int64_t)MAX_A_STEPS;
    for (int64_t start = 0; start < p->depth; start += most) { /* only float32 is ever deeper */
        packing part = *p;
        part.from = submatrix(p->from, 0, start), part.depth = min_i64(most, p->depth - start);
        const int64_t steps = steps_of(c, &part);
        for (int64_t col = 0; col < p->rows; col += VF_LANES) {
            for (int64_t i = 0; i < VF_LANES; i++)
                if (col + i < p->rows)
                    pack_row(c, &part, col + i, rows + i * PACKED_A_STRIDE);
                else
                    memset(rows + i * PACKED_A_STRIDE, 0, (size_t)steps * sizeof(float));
            for (int64_t step = 0; step < steps; step += VF_LANES)
                transpose_square(rows + step, PACKED_A_STRIDE, steps - step,
                                 panel_column(p, col) + (start + step) * TILE_COLS, TILE_COLS);
        }
    }
}

ALWAYS_INLINE void pack_b_as(conversion c, const packing *given) {
    const packing p = *given;
    if (p.from.row != 1) {
        pack_b_columns(c, &p);
        return;
    }
    if (c.format == FORMAT_INT16)
        find_group_scales(c, &p);
    const int per_step = c.format == FORMAT_FLOAT32 ? 1 : 2;
    for (int64_t start = 0, steps = steps_of(c, &p); start < steps; start += PACK_STEPS)
        for (int64_t col = 0; col < p.rows; col += VF_LANES) {
            const row_group g = scaled_group_at(c, &p, col);
            float *to = panel_column(&p, col);
            /* The search for int16's scales has fetched the block already. */
            if (c.format != FORMAT_INT16 && col * dtype_bytes(c.dtype) % CACHE_LINE == 0)
                for (int i = 0; i < per_step * PACK_STEPS; i++)
                    fetch_group(c, &g, per_step * (start + PACK_STEPS) + i);
            for (int64_t step = start; step < min_i64(steps, start + PACK_STEPS); step++)
                vf_store(to + step * TILE_COLS, group_step(c, &g, step));
        }
}

ALWAYS_INLINE void pack_as(bool is_a, conversion c, const packing *p) {
    if (is_a)
        pack_a_as(c, p);
    else
        pack_b_as(c, p);
}

/* Only float32 comes from float16, and int16 not from float8. */
ALWAYS_INLINE void pack_to(operand_format format, bool is_a, const packing *p) {
    const orthic_dtype dtype = p->from.dtype;
    if (dtype == ORTHIC_FLOAT32)
        pack_as(is_a, (conversion){.format = format, .dtype = ORTHIC_FLOAT32}, p);
    else if (format != FORMAT_INT16 && dtype == ORTHIC_FLOAT8_E4M3)
        pack_as(is_a, (conversion){.format = format, .dtype = ORTHIC_FLOAT8_E4M3}, p);
    else if (format != FORMAT_INT16 && dtype == ORTHIC_FLOAT8_E5M2)
        pack_as(is_a, (conversion){.format = format, .dtype = ORTHIC_FLOAT8_E5M2}, p);
    else if (format != FORMAT_FLOAT32 || dtype == ORTHIC_BFLOAT16)
        pack_as(is_a, (conversion){.format = format, .dtype = ORTHIC_BFLOAT16}, p);
    else
        pack_as(is_a, (conversion){.format = format, .dtype = ORTHIC_FLOAT16}, p);
}

#ifdef PAIR_FORMAT
static void pack_a_pairs(const packing *block) { pack_to(PAIR_FORMAT, true, block); }
static void pack_b_pairs(const packing *block) { pack_to(PAIR_FORMAT, false, block); }

/* The fields of a descriptor that these two decide. */
#define PAIR_PACKING                                                                              \
    .format = PAIR_FORMAT, .nr = TILE_COLS, .kc = PAIR_KC, .kr = PAIR_KR, .pack_a = pack_a_pairs, \
    .pack_b = pack_b_pairs
#endif
