/* Converts blocks of operands to words while it packs them. */
#pragma once

#include "base/tensor.h"
#include "kernels/body/float8.h"
#include "kernels/body/pack.h"

#define LARGEST_INTEGER 2047.0f
#define LEAST_SCALE 1e-37f /* its inverse is finite */

/* Both fields are meant to be constants at each call. */
typedef struct {
    word_kind kind;
    orthic_dtype dtype;
} conversion;

/* Zeros past the `left` elements that remain, which may be none. */
ALWAYS_INLINE vf load_source(conversion c, const void *from, int64_t at, int64_t left) {
    if (__builtin_expect(left <= 0, 0))
        return vf_zero();
    return c.dtype == ORTHIC_FLOAT32 ? vf_load_upto((const float *)from + at, left)
                                     : vf_load_float8(c.dtype, (const uint8_t *)from + at, left);
}

/* The element in the upper half of its lane. */
ALWAYS_INLINE vbits upper_half(conversion c, vf x, vf factor) {
    if (c.kind == WORDS_INT16) /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */
        return vf_bits(vf_fma(x, factor, vf_splat(0x1.8p23f))) << 16;
    const vbits bits = vf_bits(x);
    if (c.dtype != ORTHIC_FLOAT32)
        return bits;
    /* Rounding a NaN's bits could carry them into a number, so it gets others. */
    const vf rounded = vf_of_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
    return vf_bits(vf_if_less(vf_of_bits(bits & 0x7fffffff), vf_splat(INFINITY), rounded,
                              vf_of_bits((bits | 0x400000) & 0xffff0000)));
}

ALWAYS_INLINE vf paired(conversion c, vf first, vf second, vf factor) {
    return vf_of_bits(upper_half(c, first, factor) >> 16 | upper_half(c, second, factor));
}

/* An infinite scale makes every product of its line NaN or infinite. */
static inline vf integer_scale(vf largest) {
    return vf_max(vf_splat(LEAST_SCALE), vf_mul(largest, vf_splat(1 / LARGEST_INTEGER)));
}

ALWAYS_INLINE void pack_along_as(conversion c, const word_packing *p) {
    const int64_t depth = p->depth, words = words_of(c.kind, depth);
    for (int64_t line = 0; line < p->lines; line++) {
        const void *from = element_at(p->from, c.dtype, line * p->stride);
        float *to = p->words + line * LINE_WORDS;
        vf factor = vf_zero();
        if (c.kind == WORDS_INT16) {
            const vf scale = integer_scale(vf_splat(largest_magnitude(from, depth)));
            vf_store_upto(p->scales + line, scale, 1);
            factor = vf_div(vf_splat(1), scale);
        }
        for (int64_t w = 0; w < words; w += VF_LANES)
            vf_store(to + w,
                     c.kind == WORDS_FLOAT32
                         ? load_source(c, from, w, depth - w)
                         : paired(c, load_source(c, from, 2 * w, depth - 2 * w),
                                  load_source(c, from, 2 * w + VF_LANES, depth - 2 * w - VF_LANES),
                                  factor));
    }
}

static void find_scales_across(const word_packing *p) {
    enum { ROWS_AT_ONCE = 8 };
    const float *from = p->from;
    for (int64_t start = 0; start < p->depth; start += ROWS_AT_ONCE)
        for (int64_t line = 0; line < p->lines; line += VF_LANES) {
            vf largest = start ? vf_load(p->scales + line) : vf_zero();
            for (int64_t at = start; at < min_i64(p->depth, start + ROWS_AT_ONCE); at++) {
                const float *place = from + at * p->stride + line;
                prefetch_past(place, ROWS_AT_ONCE * p->stride * (int64_t)sizeof(float));
                largest = vf_max_magnitude(largest, vf_load_upto(place, p->lines - line));
            }
            vf_store(p->scales + line,
                     start + ROWS_AT_ONCE < p->depth ? largest : integer_scale(largest));
        }
}

ALWAYS_INLINE void pack_across_as(conversion c, const word_packing *p) {
    const int64_t depth = p->depth, stride = p->stride, words = words_of(c.kind, depth);
    const void *from = p->from;
    if (c.kind == WORDS_INT16)
        find_scales_across(p);
    for (int64_t start = 0; start < words; start += PACK_STEPS)
        for (int64_t line = 0; line < p->lines; line += VF_LANES) {
            const int64_t left = p->lines - line;
            const vf factor =
                c.kind == WORDS_INT16 ? vf_div(vf_splat(1), vf_load(p->scales + line)) : vf_zero();
            float *to = p->words + line / TILE_COLS * TILE_COLS * words + line % TILE_COLS;
            for (int64_t w = start; w < start + PACK_STEPS; w++) {
                const int64_t at = c.kind == WORDS_FLOAT32 ? w : w + w / VF_LANES * VF_LANES,
                              other = at + VF_LANES;
                vf word = load_source(c, from, at * stride + line, at < depth ? left : 0);
                if (c.kind != WORDS_FLOAT32)
                    word = paired(
                        c, word,
                        load_source(c, from, other * stride + line, other < depth ? left : 0),
                        factor);
                vf_store(to + w * TILE_COLS, word);
            }
        }
}

ALWAYS_INLINE void pack_as(bool is_along, conversion c, const word_packing *p) {
    if (is_along)
        pack_along_as(c, p);
    else
        pack_across_as(c, p);
}

ALWAYS_INLINE void pack_words(bool is_along, const word_packing *p) {
    const bool is_e4m3 = p->dtype == ORTHIC_FLOAT8_E4M3;
    if (p->kind == WORDS_INT16)
        pack_as(is_along, (conversion){WORDS_INT16, ORTHIC_FLOAT32}, p);
    else if (p->dtype == ORTHIC_FLOAT32)
        pack_as(is_along, (conversion){WORDS_BFLOAT16, ORTHIC_FLOAT32}, p);
    else if (p->kind == WORDS_BFLOAT16 && is_e4m3)
        pack_as(is_along, (conversion){WORDS_BFLOAT16, ORTHIC_FLOAT8_E4M3}, p);
    else if (p->kind == WORDS_BFLOAT16)
        pack_as(is_along, (conversion){WORDS_BFLOAT16, ORTHIC_FLOAT8_E5M2}, p);
    else if (is_e4m3)
        pack_as(is_along, (conversion){WORDS_FLOAT32, ORTHIC_FLOAT8_E4M3}, p);
    else
        pack_as(is_along, (conversion){WORDS_FLOAT32, ORTHIC_FLOAT8_E5M2}, p);
}

static void pack_along(const word_packing *block) { pack_words(true, block); }
static void pack_across(const word_packing *block) { pack_words(false, block); }
