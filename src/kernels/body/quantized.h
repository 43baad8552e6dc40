/* To and from the groups of base/dtypes/quantized.h. `bits` is meant to be a constant at each call.
 */
#pragma once

#include "base/dtypes/half.h"
#include "kernels/body/elements.h"
#include "kernels/body/fetch.h"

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

/* Every value is exact: a code has 8 bits, and a scale 11. */
ALWAYS_INLINE void dequantize_group(int bits, const uint8_t *group, float *to) {
    uint16_t stored, lanes[VF_LANES];
    memcpy(&stored, group, sizeof stored);
    UNROLL
    for (int i = 0; i < VF_LANES; i++)
        lanes[i] = stored;
    const vf scale = vf_from_float16(vh_load(lanes)),
             lowest = vf_mul(scale, vf_splat(-(float)(1 << (bits - 1))));
    UNROLL
    for (int64_t i = 0; i < GROUP_VECTORS; i++) {
        const int64_t loads = GROUP_VECTORS * bits / 8;
        const vbits bytes = vf_bits(vf_load_bytes(group + sizeof stored + i % loads * VF_LANES)),
                    code = bits == 8   ? bytes
                           : i < loads ? bytes & 15
                                       : bytes >> 4;
        vf_store(to + i * VF_LANES, vf_fma(vf_from_int32(vf_of_bits(code)), scale, lowest));
    }
}

/* A row that starts or ends inside a group. */
static void dequantize_ragged(const matrix *x, int64_t first, int64_t count, float *to) {
    for (int64_t taken; count > 0; first += taken, to += taken, count -= taken) {
        const int64_t skipped = first % QUANTIZED_GROUP;
        const uint8_t *group = quantized_group_at(x->data, x->bits, first);
        float whole[QUANTIZED_GROUP];
        if (x->bits == 8)
            dequantize_group(8, group, whole);
        else
            dequantize_group(4, group, whole);
        taken = min_i64(count, QUANTIZED_GROUP - skipped);
        memcpy(to, whole + skipped, (size_t)taken * sizeof *to);
    }
}

ALWAYS_INLINE void dequantize_whole(int bits, const matrix *x, int64_t rows, int64_t cols,
                                    float *to) {
    enum { VALUES_AHEAD = 2048 };
    const int64_t bytes = quantized_group_bytes(bits), stride = x->row / QUANTIZED_GROUP * bytes,
                  ahead = ceil_div(VALUES_AHEAD, cols) * stride;
    const uint8_t *row = quantized_group_at(x->data, bits, x->origin);
    for (int64_t i = 0; i < rows; i++, row += stride)
        for (int64_t group = 0; group < cols / QUANTIZED_GROUP; group++, to += QUANTIZED_GROUP) {
            if (rows > 1) /* past the group's end, which the next strip of columns needs too */
                prefetch_to_second_cache(row, (uintptr_t)(ahead + (group + 1) * bytes));
            dequantize_group(bits, row + group * bytes, to);
        }
}

static void dequantize_rows(const matrix *x, int64_t rows, int64_t cols, float *to) {
    if (x->origin % QUANTIZED_GROUP != 0 || cols % QUANTIZED_GROUP != 0 || cols == 0)
        for (int64_t i = 0; i < rows; i++)
            dequantize_ragged(x, x->origin + i * x->row, cols, to + i * cols);
    else if (x->bits == 8)
        dequantize_whole(8, x, rows, cols, to);
    else
        dequantize_whole(4, x, rows, cols, to);
}
