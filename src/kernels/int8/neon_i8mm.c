/* Arm's smmla multiplies two rows by two columns, over two steps. */
#include "simd/neon.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 4
#include "kernels/int8/quantize.h"

/* Each two steps of four columns become both steps of two columns, twice. */
static void pack_b_in_pairs(const packing *block) {
    pack_b_bytes(block);
    const int64_t steps = format_steps(FORMAT_INT8, ROTATION_SIZE, block->depth);
    for (int64_t col = 0; col < block->rows; col += VF_LANES) {
        float *at = panel_column(block, col);
        for (int64_t step = 0; step < steps; step += 2, at += 2 * (int64_t)TILE_COLS) {
            const vf first = vf_load(at), second = vf_load(at + TILE_COLS);
            vf_store(at, vzip1q_f32(first, second));
            vf_store(at + TILE_COLS, vzip2q_f32(first, second));
        }
    }
}

static inline vf multiply_squares(vf a, vf b, vf sums) {
    return vf_before_loads(vreinterpretq_f32_s32(
        vmmlaq_s32(vreinterpretq_s32_f32(sums), vreinterpretq_s8_f32(a), vreinterpretq_s8_f32(b))));
}

/* Until the end, sums[i][j] is the square of rows i & ~1 and i | 1, and of the first two columns of
 * vector j if i is even, or else the last two. */
ALWAYS_INLINE void sum_tile(const float *a, const float *b, int64_t steps,
                            vf sums[TILE_ROWS][TILE_VECTORS], int rows, int vectors) {
    EACH_SUM (i, j)
        sums[i][j] = vf_zero();
    _Pragma("GCC unroll 1") for (const float *end = a + steps; a < end;
                                 a += 2, b += 2 * (int64_t)TILE_COLS) {
        vf pairs[TILE_ROWS / 2];
        UNROLL
        for (int64_t i = 0; i < TILE_ROWS; i += 2)
            if (i < rows)
                pairs[i / 2] = vcombine_f32(vld1_f32(a + i * PACKED_A_STRIDE),
                                            vld1_f32(a + (i + 1) * PACKED_A_STRIDE));
        EACH_VECTOR (j) {
            const vf halves[2] = {vf_load(b + j * VF_LANES), vf_load(b + TILE_COLS + j * VF_LANES)};
            EACH_ROW (i)
                sums[i][j] = multiply_squares(pairs[i / 2], halves[i % 2], sums[i][j]);
        }
    }
    EACH_SUM (i, j) {
        if (i % 2 == 0) {
            const vf left = vf_from_int32(sums[i][j]), right = vf_from_int32(sums[i + 1][j]);
            sums[i][j] = vcombine_f32(vget_low_f32(left), vget_low_f32(right));
            sums[i + 1][j] = vcombine_f32(vget_high_f32(left), vget_high_f32(right));
        }
    }
}

#include "kernels/gemm/packed_tile.h"

const microkernel int8_neon_i8mm = {BYTE_PACKING, PACKED_TILE, .pack_b = pack_b_in_pairs,
                                    .instructions = "Arm's i8mm", .speedup = 8};
