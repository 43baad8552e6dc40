/* Included once per instruction set, after its simd header. */
#include "kernels/kernels.h"
#include "simd/derived.h"

#include "kernels/body/convert.h"
#include "kernels/body/convolution.h"
#include "kernels/body/float8.h"
#include "kernels/body/mxfp8.h"
#include "kernels/body/norm.h"
#include "kernels/body/peak.h"
#include "kernels/body/quantized.h"
#include "kernels/body/rotary.h"
#include "kernels/body/softmax.h"
#include "kernels/body/transpose.h"
#include "kernels/body/update.h"
#include "kernels/body/vector.h"

const kernel_table KERNEL_TABLE = {
    .gemm = &GEMM_TABLE,
    .transpose = transpose,
    .mirror = mirror,
    .fma_loop = fma_loop,
    .from_half = from_half,
    .to_half = to_half,
    .from_bf16_rows = from_bf16_rows,
    .quantize_groups = quantize_groups,
    .dequantize_rows = dequantize_rows,
    .encode = encode,
    .decode = decode,
    .largest_magnitude = largest_magnitude,
    .raise_magnitudes = raise_magnitudes,
    .round_mx_row = round_mx_row,
    .round_mx_columns = round_mx_columns,
    .sum = sum_of,
    .dot = dot,
    .sum_squares = sum_squares,
    .scale = scale,
    .combine = combine,
    .affine = affine,
    .add_scaled = add_scaled,
    .norm = norm,
    .norm_gradient = norm_gradient,
    .convolve = convolve,
    .convolve_gradient = convolve_gradient,
    .rotate = rotate,
    .causal_softmax = causal_softmax,
    .causal_softmax_gradient = causal_softmax_gradient,
    .maximum = maximum,
    .exponentiate = exponentiate,
    .cross_entropy = cross_entropy,
    .momentum = momentum,
    .descend = descend,
    .adamw = adamw,
    .lion = lion,
    .accumulate = accumulate,
};
