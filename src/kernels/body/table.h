/* Included once per instruction set, after its simd header and its block sizes. */
#include "kernels/kernels.h"
#include "simd/derived.h"

#include "kernels/body/activation.h"
#include "kernels/body/convert.h"
#include "kernels/body/dots.h"
#include "kernels/body/norm.h"
#include "kernels/body/norm_gradient.h"
#include "kernels/body/pack.h"
#include "kernels/body/rotary.h"
#include "kernels/body/softmax.h"
#include "kernels/body/tile.h"
#include "kernels/body/tile_double.h"
#include "kernels/body/update.h"
#include "kernels/body/vector.h"
#include "kernels/body/word_pack.h"
#include "kernels/body/word_tile.h"

static void multiply_floats(const word_product *p) { multiply_words(vf_fma, false, p); }
static void multiply_int16(const word_product *p) { multiply_words(vf_dot_int16, true, p); }

const kernel_table KERNEL_TABLE = {
    .tile_cols = TILE_COLS,
    .depth_packed = DEPTH_PACKED,
    .multiply = multiply,
    .multiply_dots = multiply_dots,
    .multiply_doubles = multiply_doubles,
    .pack_b = pack_b,
    .multiply_floats = multiply_floats,
    .multiply_int16 = multiply_int16,
    .pack_along = pack_along,
    .pack_across = pack_across,
    .transpose = transpose,
    .mirror = mirror,
    .fma_loop = fma_loop,
    .widen = widen,
    .narrow = narrow,
    .encode = encode,
    .decode = decode,
    .largest_magnitude = largest_magnitude,
    .raise_magnitudes = raise_magnitudes,
    .dot = dot,
    .sum_squares = sum_squares,
    .scale = scale,
    .combine = combine,
    .affine = affine,
    .add_scaled = add_scaled,
    .activate = activate,
    .activate_gradient = activate_gradient,
    .norm = norm,
    .norm_gradient = norm_gradient,
    .rotate = rotate,
    .causal_softmax = causal_softmax,
    .causal_softmax_gradient = causal_softmax_gradient,
    .cross_entropy = cross_entropy,
    .momentum = momentum,
    .descend = descend,
    .adamw = adamw,
    .lion = lion,
    .accumulate = accumulate,
};
