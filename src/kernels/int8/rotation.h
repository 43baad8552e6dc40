/* The rotation that comes before rounding to 8 bits: fixed signs, and then a Hadamard transform of
 * each ROTATION_SIZE elements of the sum. Both operands get it, so their product stays the same,
 * but an outlier is spread over its neighbours.
 *
 * A vector holds one element each of VF_LANES rows, so no butterfly crosses lanes. */
#pragma once

#include "kernels/gemm/pack.h"

enum {
    RADIX = 8, /* of both passes */
    /* The results are this many times smaller than a rotation's, so that no sum overflows. */
    ROTATION_SHRINK = 8,
};
_Static_assert(ROTATION_SIZE == RADIX * RADIX, "two passes make the transform");

/* The signs are (-1)^popcount(i / 8 & i % 8). Their own transform is flat, so a constant row stays
 * flat too; without them it would become one outlier. */
#define SIGN(high, low) (0x96 >> ((high) & (low)) & 1 ? -0x1p-6f : 0x1p-6f)
#define SIGNS(i) \
    SIGN(i, 0), SIGN(i, 1), SIGN(i, 2), SIGN(i, 3), SIGN(i, 4), SIGN(i, 5), SIGN(i, 6), SIGN(i, 7)
static const float signed_factors[ROTATION_SIZE] = {SIGNS(0), SIGNS(1), SIGNS(2), SIGNS(3),
                                                    SIGNS(4), SIGNS(5), SIGNS(6), SIGNS(7)};
#undef SIGNS
#undef SIGN

/* The butterflies between vectors that are `least` or more apart. */
ALWAYS_INLINE void butterflies(vf x[RADIX], int least) {
    UNROLL
    for (int stage = 0; stage < 3; stage++) {
        const int apart = 1 << stage;
        UNROLL
        for (int i = 0; i < RADIX; i++)
            if (apart >= least && !(i & apart)) {
                const vf sum = vf_add(x[i], x[i + apart]);
                x[i + apart] = vf_sub(x[i], x[i + apart]), x[i] = sum;
            }
    }
}

/* The first pass over elements at .. at + RADIX of a rotation, into to[at ..]. */
ALWAYS_INLINE void first_pass(vf x[RADIX], int64_t at, vf *to) {
    UNROLL
    for (int i = 0; i < RADIX; i += 2) {
        const vf first = vf_mul(x[i], vf_splat(signed_factors[at + i])), second = x[i + 1],
                 factor = vf_splat(signed_factors[at + i + 1]);
        x[i] = vf_fma(second, factor, first), x[i + 1] = vf_fnma(second, factor, first);
    }
    butterflies(x, 2);
    UNROLL
    for (int i = 0; i < RADIX; i++)
        to[at + i] = x[i];
}

/* Of rows that lie side by side. With `gained`, a row stands for row * gain + bias. */
ALWAYS_INLINE void first_passes_across(orthic_dtype dtype, bool gained, const row_group *g,
                                       int64_t start, int64_t ahead, vf *to) {
    const char *from = element_at(g->from, dtype, start * g->stride);
    const int64_t stride = g->stride * dtype_bytes(dtype);
    for (int64_t at = 0; at < ROTATION_SIZE; at += RADIX) {
        vf x[RADIX];
        UNROLL
        for (int i = 0; i < RADIX; i++, from += stride) {
            x[i] = vf_load_as(dtype, from, 0, VF_LANES);
            x[i] = gained ? vf_fma(x[i], g->gain, g->bias) : x[i];
            prefetch_to_second_cache(from, (uintptr_t)ahead);
        }
        first_pass(x, at, to);
    }
}

/* Of contiguous rows that start `stride` bytes apart. Pairs of bfloat16 are transposed as one. */
ALWAYS_INLINE void first_passes_along(orthic_dtype dtype, const char *from, int64_t stride,
                                      vf *to) {
    enum { MOST = 2 * VF_LANES };
    const int per_lane = dtype == ORTHIC_FLOAT32 ? 1 : 2, per_square = per_lane * VF_LANES,
              at_once = per_square < RADIX ? RADIX : per_square;
    for (int64_t at = 0; at < ROTATION_SIZE; at += at_once) {
        vf x[MOST];
        UNROLL
        for (int i = 0; i < MOST; i += VF_LANES) {
            if (i * per_lane >= at_once)
                continue;
            UNROLL
            for (int row = 0; row < VF_LANES; row++)
                memcpy(&x[i + row], from + row * stride, sizeof(vf));
            vf_transpose(x + i);
            from += sizeof(vf);
        }
        UNROLL
        for (int first = 0; first < MOST; first += RADIX) {
            if (first >= at_once)
                continue;
            vf elements[RADIX];
            UNROLL
            for (int i = 0; i < RADIX; i++) {
                const vbits lane = vf_bits(x[(first + i) / per_lane]);
                elements[i] = vf_of_bits(per_lane == 1 ? lane
                                         : i % 2       ? lane & 0xffff0000
                                                       : lane << 16);
            }
            first_pass(elements, at + first, to);
        }
    }
}

/* At the last rows or the end of the sum: through a copy that is padded with zeros. */
ALWAYS_INLINE void first_passes_at_edge(orthic_dtype dtype, const packing *p, int64_t row,
                                        int64_t start, vf *to) {
    const conversion c = {.format = FORMAT_FLOAT32, .dtype = dtype};
    _Alignas(CACHE_LINE) float copy[ROTATION_SIZE * VF_LANES];
    if (p->from.row == 1) {
        const row_group g = row_group_at(c, p, row);
        for (int64_t i = 0; i < ROTATION_SIZE; i++) {
            const vf x =
                load_source(c, g.from, (start + i) * g.stride, start + i < g.depth ? g.left : 0);
            vf_store(copy + i * VF_LANES,
                     g.has_gain && start + i < g.depth ? vf_fma(x, g.gain, g.bias) : x);
        }
        first_passes_across(ORTHIC_FLOAT32, false, &(row_group){.from = copy, .stride = VF_LANES},
                            0, 0, to);
        return;
    }
    for (int64_t i = 0; i < VF_LANES; i++)
        for (int64_t at = 0; at < ROTATION_SIZE; at += VF_LANES)
            vf_store(copy + i * ROTATION_SIZE + at,
                     load_source(c, p->from.data, (row + i) * p->from.row + start + at,
                                 row + i < p->rows ? p->depth - start - at : 0));
    first_passes_along(ORTHIC_FLOAT32, (const char *)copy, ROTATION_SIZE * sizeof(float), to);
}

static __attribute__((noinline)) void rotate_edge(const packing *p, int64_t row, int64_t start,
                                                  vf *to) {
    if (p->from.dtype == ORTHIC_FLOAT32)
        first_passes_at_edge(ORTHIC_FLOAT32, p, row, start, to);
    else
        first_passes_at_edge(ORTHIC_BFLOAT16, p, row, start, to);
}

/* What decides the scale of each row, or of half a rotation in each. */
typedef struct {
    vf largest; /* magnitude */
    vf squares; /* the largest sum of them over half a rotation */
    vf poison;  /* of a row: 0, or NaN if an element is not finite */
} row_extent;

ALWAYS_INLINE void second_passes(vf *rotation, bool sums_squares, row_extent *extent,
                                 row_extent halves[2]) {
    vf largest[2] = {0}, squares[4] = {0};
    for (int at = 0; at < RADIX; at++) {
        vf x[RADIX];
        UNROLL
        for (int i = 0; i < RADIX; i++)
            x[i] = rotation[at + i * RADIX];
        butterflies(x, 1);
        UNROLL
        for (int i = 0; i < RADIX; i++) {
            rotation[at + i * RADIX] = x[i];
            largest[i / 4] = vf_max(largest[i / 4], vf_magnitude(x[i]));
            if (sums_squares)
                squares[i / 2] = vf_fma(x[i], x[i], squares[i / 2]);
        }
    }
    UNROLL
    for (int64_t i = 0; i < 2; i++) {
        const vf sum = vf_add(squares[2 * i], squares[2 * i + 1]);
        extent->largest = vf_max(extent->largest, largest[i]);
        extent->squares = vf_max(extent->squares, sum);
        if (sums_squares)
            halves[i].largest = largest[i], halves[i].squares = sum;
    }
    /* Each result is a sum over all elements, so any one shows a NaN or an infinity. */
    extent->poison = vf_fma(rotation[0], vf_zero(), extent->poison);
}

/* Rotates the vector of rows from `row` on, into to[depth rounded up to whole rotations]. With
 * `sums_squares` it fills two `halves` for each rotation. */
ALWAYS_INLINE row_extent rotate_rows(orthic_dtype dtype, bool sums_squares, const packing *p,
                                     int64_t row, vf *to, row_extent *halves) {
    const row_group g = row_group_at((conversion){.dtype = dtype}, p, row);
    row_extent extent = {vf_zero(), vf_zero(), vf_zero()};
    for (int64_t start = 0; start < p->depth; start += ROTATION_SIZE, to += ROTATION_SIZE) {
        if (g.left < VF_LANES || start + ROTATION_SIZE > p->depth)
            rotate_edge(p, row, start, to);
        else if (p->from.row != 1)
            first_passes_along(dtype, element_at(p->from.data, dtype, row * p->from.row + start),
                               p->from.row * dtype_bytes(dtype), to);
        else if (g.has_gain)
            first_passes_across(dtype, true, &g, start, CACHE_LINE, to);
        else
            first_passes_across(dtype, false, &g, start, CACHE_LINE, to);
        second_passes(to, sums_squares, &extent, halves + start / ROTATION_SIZE * 2);
    }
    return extent;
}
