/* Included once per instruction set, after its simd header and its block sizes. */
#include "kernels/microkernel.h"
#include "simd/derived.h"

#define PAIR_FORMAT FORMAT_INT16
#ifdef ADDS_APART
static inline vf multiply_step(vf a, vf b) { return vf_multiply_int16(a, b); }
static inline vf add_to_sums(vf sums, vf products) { return vf_add_int32(sums, products); }
#else
static inline vf accumulate_step(vf a, vf b, vf sums) { return vf_dot_int16(a, b, sums); }
#endif

#include "kernels/gemm/dots.h"
#include "kernels/gemm/float64.h"
#include "kernels/gemm/pack_float32.h"
#include "kernels/gemm/pair_tile.h"
#include "kernels/gemm/tile.h"

const gemm_kernels GEMM_TABLE = {
    .float32 = {.format = FORMAT_FLOAT32,
                .mr = TILE_ROWS,
                .nr = TILE_COLS,
                .mc = PACKED_ROWS,
                .kc = MAX_A_STEPS,
                .kr = 1,
                .kc_transposed = KC_TRANSPOSED,
                .pack_a = pack_a_float32,
                .pack_b = pack_b_float32,
                .run = run_float32},
    .float64 = {.format = FORMAT_FLOAT64,
                .mr = TILE_ROWS,
                .nr = DOUBLE_COLS,
                .mc = PACKED_ROWS,
                .kc = 256,
                .kr = 1,
                .pack_a = pack_a_float64,
                .pack_b = pack_b_float64,
                .run = run_float64},
    .int16 = {PAIR_PACKING, PACKED_TILE},
    .int8 = &INT8_KERNEL,
    .multiply_dots = microkernel_dots,
};
