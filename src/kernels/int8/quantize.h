/* Packs blocks of operands as rotated 8-bit integers, with a scale for each row of A and column of
 * B. Step s of a rotation holds its elements s, s + 16, s + 32 and s + 48, from the lowest byte up.
 *
 * The file that includes this may define:
 *   B_OFFSET         what is added to the integers of B, for instructions that take them unsigned
 *   SUMS_IN_16_BITS  if true, the two halves of each rotation are summed apart in 16 bits
 *   LARGEST_BYTE     the integers' magnitude, together with the former
 * With an offset, a row of A ends with what its sums start from, which takes the offset out again:
 * one int32 at step MAX_A_STEPS, or from there on a pair of int16 for each rotation.
 * Sums in 16 bits are widened by a multiplication anyway, so there each half of a rotation of A has
 * a scale of its own for nothing: the row's, times an int16 over MULTIPLIER_ONE. The pairs of those
 * start at step FIRST_MULTIPLIER. */
#pragma once

#include "kernels/int8/rotation.h"

#ifndef B_OFFSET
#define B_OFFSET 0
#endif
#ifndef SUMS_IN_16_BITS
#define SUMS_IN_16_BITS false
#define LARGEST_BYTE 127
#endif

enum {
    INT8_KC = 512,
    ROTATION_STEPS = ROTATION_SIZE / 4,
    MOST_ROTATIONS = 2 * INT8_KC / ROTATION_SIZE,
    FIRST_MULTIPLIER = MAX_A_STEPS - MOST_ROTATIONS,
    MULTIPLIER_ONE = 256,
};
_Static_assert(2 * INT8_KC / 4 <= FIRST_MULTIPLIER, "room for the multipliers");
_Static_assert(MAX_A_STEPS + MOST_ROTATIONS <= PACKED_A_STRIDE, "room for the starts");

/* Rounding adds at most sqrt(32) / 2 to this norm of half a rotation, which leaves it below 181. By
 * the Cauchy-Schwarz inequality the sum of two such halves' products then fits 16 bits. It is
 * 31 sqrt(32), so that a lone outlier, whose rotation is flat, needs no rounding. */
#define LARGEST_NORM 175.3625f

ALWAYS_INLINE vf byte_scale(row_extent extent) {
    vf scale = vf_mul(extent.largest, vf_splat(1.0f / LARGEST_BYTE));
    if (SUMS_IN_16_BITS)
        scale = vf_max(scale, vf_mul(norm_bound(extent.squares, extent.largest, ROTATION_SIZE / 2),
                                     vf_splat(1 / LARGEST_NORM)));
    return vf_max(vf_splat(LEAST_SCALE), scale);
}

/* One step of a vector of rows. Adds the integers of each half of the rotation to its total. */
ALWAYS_INLINE vf quantize_step(const vf *rotated, const vf factors[2], bool is_a, vbits totals[2]) {
    /* Adding 2^23 leaves the nearest integer in the low bits, here from 0 to 255. */
    const bool is_signed = is_a || B_OFFSET == 0;
    const int offset = is_signed ? 128 : B_OFFSET; // NOLINT(bugprone-branch-clone)
    const vf shifter = vf_splat(0x1p23f + (float)offset);
    vbits step = {0};
    UNROLL
    for (int64_t i = 0; i < 4; i++) {
        const vbits byte = vf_bits(vf_fma(rotated[i * ROTATION_STEPS], factors[i / 2], shifter));
        step += byte << 8 * (int)i, totals[i / 2] += byte;
    }
    /* The lowest byte brought the exponent of 2^23 along. */
    step = step - vf_bits(vf_splat(0x1p23f));
    return vf_of_bits(is_signed ? step ^ 0x80808080 : step);
}

/* The sum of the integers in a total of `count` bytes of A, times -B_OFFSET. */
static inline vbits start_of_sum(vbits total, int64_t count) {
    return (vf_bits(vf_splat(0x1p23f + 128)) * (uint32_t)count - total) * B_OFFSET;
}

static inline void store_in_rows(vbits values, float *first_row) {
    for (int64_t i = 0; i < VF_LANES; i++)
        memcpy(first_row + i * PACKED_A_STRIDE, &(uint32_t){values[i]}, sizeof(float));
}

/* Rounds each half's scale up to a multiple of the row's over MULTIPLIER_ONE, and returns the pair
 * of multipliers. It may fall short by 1 part in 1,000, which the limits on the integers allow. */
ALWAYS_INLINE vbits choose_multipliers(const row_extent halves[2], vf row_factor, vf factors[2]) {
    const vf shifter = vf_splat(0x1p23f), one = vf_splat(MULTIPLIER_ONE);
    vbits pair = {0};
    UNROLL
    for (int i = 0; i < 2; i++) {
        const vf share = vf_mul(byte_scale(halves[i]), row_factor),
                 above = vf_fma(share, one, vf_splat(0.499f)),
                 shifted = vf_add(vf_max(above, vf_splat(1)), shifter);
        factors[i] = vf_mul(row_factor, vf_div(one, vf_sub(shifted, shifter)));
        pair |= (vf_bits(shifted) & 0xffff) << 16 * i;
    }
    return pair;
}

static __attribute__((noinline)) void quantize_a(const vf *rotated, const row_extent *halves,
                                                 int64_t rotations, const vf *factor, float *to) {
    vf factors[2] = {*factor, *factor};
    vbits all = {0};
    for (int64_t r = 0; r < rotations; r++, rotated += ROTATION_SIZE) {
        if (SUMS_IN_16_BITS)
            store_in_rows(choose_multipliers(halves + 2 * r, *factor, factors),
                          to + FIRST_MULTIPLIER + r);
        vbits totals[2] = {0};
        for (int64_t first = 0; first < ROTATION_STEPS; first += VF_LANES) {
            vf square[VF_LANES];
            UNROLL
            for (int i = 0; i < VF_LANES; i++)
                square[i] = quantize_step(rotated + first + i, factors, true, totals);
            vf_transpose(square);
            UNROLL
            for (int64_t i = 0; i < VF_LANES; i++)
                vf_store(to + i * PACKED_A_STRIDE + r * ROTATION_STEPS + first, square[i]);
        }
        if (SUMS_IN_16_BITS)
            store_in_rows((start_of_sum(totals[0], ROTATION_SIZE / 2) & 0xffff) |
                              start_of_sum(totals[1], ROTATION_SIZE / 2) << 16,
                          to + MAX_A_STEPS + r);
        all += totals[0] + totals[1];
    }
    if (B_OFFSET != 0 && !SUMS_IN_16_BITS)
        store_in_rows(start_of_sum(all, rotations * ROTATION_SIZE), to + MAX_A_STEPS);
}

static __attribute__((noinline)) void quantize_b(const vf *rotated, int64_t rotations,
                                                 const vf *factor, float *to) {
    const vf factors[2] = {*factor, *factor};
    vbits unused[2] = {0};
    for (int64_t r = 0; r < rotations; r++, rotated += ROTATION_SIZE)
        for (int64_t step = 0; step < ROTATION_STEPS; step++, to += TILE_COLS)
            vf_store(to, quantize_step(rotated + step, factors, false, unused));
}

static __attribute__((noinline)) void quantize(const packing *given, bool is_a) {
    const packing p = *given; /* a copy, which the stores cannot alias */
    const int64_t rotations = ceil_div(p.depth, ROTATION_SIZE);
    vf rotated[2 * INT8_KC];
    row_extent halves[2 * MOST_ROTATIONS];
    for (int64_t row = 0; row < p.rows; row += VF_LANES) {
        const row_extent extent =
            p.from.dtype == ORTHIC_FLOAT32
                ? rotate_rows(ORTHIC_FLOAT32, SUMS_IN_16_BITS, &p, row, rotated, halves)
                : rotate_rows(ORTHIC_BFLOAT16, SUMS_IN_16_BITS, &p, row, rotated, halves);
        const vf scale = byte_scale(extent), factor = vf_div(vf_splat(1), scale);
        vf_store(p.scales + row, vf_fma(scale, vf_splat(ROTATION_SHRINK), extent.poison));
        if (is_a)
            quantize_a(rotated, halves, rotations, &factor, (float *)p.to + row * PACKED_A_STRIDE);
        else
            quantize_b(rotated, rotations, &factor, panel_column(&p, row));
    }
}

static void pack_a_bytes(const packing *block) { quantize(block, true); }
static void pack_b_bytes(const packing *block) { quantize(block, false); }

/* The fields of a descriptor that the packing decides, but for pack_b: i8mm has its own. */
#define BYTE_PACKING                                                            \
    .format = FORMAT_INT8, .nr = TILE_COLS, .kc = INT8_KC, .kr = ROTATION_SIZE, \
    .pack_a = pack_a_bytes
