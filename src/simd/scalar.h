/* Vectors of one float, for the kernel bodies of the scalar set. Its comments are the contract of
 * every set's header; portable.h has the contract of the names that only microkernels use.
 *
 * vf is VF_LANES floats. Loads and stores need no alignment. The _part forms touch only the first
 * `count` lanes, 0 < count < VF_LANES, and load zeros into the rest. vf_min and vf_max return NaN
 * if their second operand is NaN. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/dtypes/half.h"

typedef float vf;
enum { VF_LANES = 1, VF_REGISTERS = 16 };

static inline vf vf_splat(float x) { return x; }
static inline vf vf_load(const float *p) { return *p; }
static inline void vf_store(float *p, vf x) { *p = x; }
static inline vf vf_load_part(const float *p, int count) { return count > 0 ? *p : 0; }
static inline void vf_store_part(float *p, vf x, int count) {
    if (count > 0)
        *p = x;
}
static inline vf vf_add(vf a, vf b) { return a + b; }
static inline vf vf_sub(vf a, vf b) { return a - b; }
static inline vf vf_mul(vf a, vf b) { return a * b; }
static inline vf vf_div(vf a, vf b) { return a / b; }
static inline vf vf_sqrt(vf x) { return sqrtf(x); }
static inline vf vf_min(vf a, vf b) { return a < b ? a : b; }
static inline vf vf_max(vf a, vf b) { return a > b ? a : b; }

/* a * b + c and c - a * b, rounded once where the processor can. */
static inline vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
static inline vf vf_fnma(vf a, vf b, vf c) { return c - a * b; }

/* a < b ? yes : no, lane by lane. */
static inline vf vf_if_less(vf a, vf b, vf yes, vf no) { return a < b ? yes : no; }

/* The low nine bits of each lane, moved to the sign and exponent fields. */
static inline vf vf_low_bits_as_exponent(vf x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits <<= 23;
    memcpy(&x, &bits, sizeof bits);
    return x;
}

static inline float vf_sum_lanes(vf x) { return x; }
static inline float vf_max_lanes(vf x) { return x; }

/* Lane j of rows[i] changes places with lane i of rows[j]. */
static inline void vf_transpose(vf rows[VF_LANES]) { rows[0] = vf_load(rows); }

/* Lane i is the sum of the lanes of rows[i], added in the same order for every i. */
static inline vf vf_lane_sums(const vf rows[VF_LANES]) { return rows[0]; }

/* vh is VF_LANES numbers of 16 bits. Conversions round to nearest, and keep a NaN one. */
typedef uint16_t vh;
static inline vh vh_load(const uint16_t *p) { return *p; }
static inline void vh_store(uint16_t *p, vh x) { *p = x; }
static inline vf vf_from_bfloat16(vh x) { return bfloat16_to_float(x); }
static inline vf vf_from_float16(vh x) { return float16_to_float(x); }
static inline vh vf_to_bfloat16(vf x) { return float_to_bfloat16(x); }
static inline vh vf_to_float16(vf x) { return float_to_float16(x); }

/* From and to one byte for each lane, whose 32 bits are then an integer. */
static inline vf vf_load_bytes(const uint8_t *p) { return bits_float(*p); }
static inline void vf_store_bytes(uint8_t *p, vf x) { *p = (uint8_t)float_bits(x); }

/* Stores that may pass the caches by, to a multiple of the vector's size. Other threads see them
 * after stream_fence. */
static inline void vf_stream(float *p, vf x) { *p = x; }
static inline void vh_stream(uint16_t *p, vh x) { *p = x; }
static inline void stream_fence(void) {}

/* x itself, in a register. Otherwise GCC loads a vector once for each use. */
static inline vf vf_held(vf x) { return x; }
