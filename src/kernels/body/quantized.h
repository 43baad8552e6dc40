/* To and from the groups of base/dtypes/quantized.h. `bits` is meant to be a constant at each call.
 */
#pragma once

#include "base/dtypes/half.h"
#include "kernels/body/elements.h"

enum { GROUP_VECTORS = QUANTIZED_GROUP / VF_LANES };

/* The element of the largest magnitude gets the code 0, whatever its sign. */
ALWAYS_INLINE void quantize_group(int bits, const float *x, uint8_t *group) {
    const float half_range = (float)(1 << (bits - 1));
    vf values[GROUP_VECTORS], highest = vf_zero(), lowest = vf_zero(), poison = vf_zero();
    UNROLL
    for (int64_t i = 0; i < GROUP_VECTORS; i++) {
        values[i] = vf_load(x + i * VF_LANES), poison = vf_fma(values[i], vf_zero(), poison);
        highest = vf_max(highest, values[i]), lowest = vf_min(lowest, values[i]);
    }
    const float high = vf_max_lanes(highest), low = vf_max_lanes(vf_sub(vf_zero(), lowest));
    const uint16_t stored =
        float_to_float16((high > low ? -high : low) / half_range + vf_sum_lanes(poison));
    const float scale = float16_to_float(stored);
    const vf factor = vf_splat(scale != 0 ? 1 / scale : 0);
    vbits codes[GROUP_VECTORS];
    UNROLL
    for (int i = 0; i < GROUP_VECTORS; i++) {
        const vf code = vf_fma(values[i], factor, vf_splat(half_range)),
                 clamped = vf_min(vf_splat(2 * half_range - 1), vf_max(vf_zero(), code));
        /* Adding 2^23 leaves the nearest integer in the low bits. */
        codes[i] = vf_bits(vf_add(clamped, vf_splat(0x1p23f))) & ((1U << bits) - 1);
    }
    memcpy(group, &stored, sizeof stored);
    UNROLL
    for (int64_t i = 0; i < GROUP_VECTORS * bits / 8; i++)
        vf_store_bytes(
            group + sizeof stored + i * VF_LANES,
            vf_of_bits(bits == 8 ? codes[i] : codes[i] | codes[i + GROUP_VECTORS / 2] << 4));
}

static void quantize_groups(int bits, const float *x, int64_t count, void *groups) {
    for (int64_t at = 0; at < count; at += QUANTIZED_GROUP) {
        float padded[QUANTIZED_GROUP];
        const float *from = x + at;
        if (count - at < QUANTIZED_GROUP) {
            memset(padded, 0, sizeof padded);
            from = memcpy(padded, from, (size_t)(count - at) * sizeof *x);
        }
        if (bits == 8)
            quantize_group(8, from, quantized_group_at(groups, 8, at));
        else
            quantize_group(4, from, quantized_group_at(groups, 4, at));
    }
}

ALWAYS_INLINE void dequantize_group(int bits, const uint8_t *group, uint16_t *to) {
    uint16_t stored;
    memcpy(&stored, group, sizeof stored);
    const vf scale = vf_splat(float16_to_float(stored)),
             middle = vf_splat(0x1p23f + (float)(1 << (bits - 1)));
    UNROLL
    for (int64_t i = 0; i < GROUP_VECTORS; i++) {
        const int64_t loads = GROUP_VECTORS * bits / 8;
        const vbits bytes = vf_bits(vf_load_bytes(group + sizeof stored + i % loads * VF_LANES)),
                    code = bits == 8   ? bytes
                           : i < loads ? bytes & 15
                                       : bytes >> 4;
        const vf integer = vf_sub(vf_of_bits(code | vf_bits(vf_splat(0x1p23f))), middle);
        vh_store(to + i * VF_LANES, vf_to_bfloat16(vf_mul(integer, scale)));
    }
}

ALWAYS_INLINE void dequantize_run(int bits, const void *groups, int64_t first, int64_t count,
                                  uint16_t *to) {
    const uint8_t *group = quantized_group_at(groups, bits, first);
    for (int64_t skipped = first % QUANTIZED_GROUP; count > 0; skipped = 0) {
        const int64_t taken = min_i64(count, QUANTIZED_GROUP - skipped);
        uint16_t whole[QUANTIZED_GROUP];
        dequantize_group(bits, group, taken == QUANTIZED_GROUP ? to : whole);
        if (taken < QUANTIZED_GROUP)
            memcpy(to, whole + skipped, (size_t)taken * sizeof *to);
        group += quantized_group_bytes(bits), to += taken, count -= taken;
    }
}

static void dequantize_rows(const matrix *x, int64_t rows, int64_t cols, uint16_t *to) {
    enum { ROWS_AHEAD = 8 };
    for (int64_t i = 0; i < rows; i++, to += cols) {
        const int64_t first = x->origin + i * x->row;
        if (i + ROWS_AHEAD < rows) {
            const char *ahead = quantized_group_at(x->data, x->bits, first + ROWS_AHEAD * x->row);
            __builtin_prefetch(ahead), __builtin_prefetch(ahead + CACHE_LINE);
        }
        if (x->bits == 8)
            dequantize_run(8, x->data, first, cols, to);
        else
            dequantize_run(4, x->data, first, cols, to);
    }
}
