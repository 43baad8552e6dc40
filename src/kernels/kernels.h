/* The inner loops. Their bodies (body/) are written once over simd/ and compiled per instruction
 * set into one constant table. Kernels are single-threaded, check nothing and touch only the
 * elements described. Strides are in elements. */
#pragma once

#include "kernels/microkernel.h"
#include "threads/context.h"

enum {
    QUERY_GROUP = 16, /* queries that the attention kernels take at once */
    QUERY_BLOCK = 64, /* the stride of their transposed scores */
    MX_BLOCK = 32,    /* the values that share a scale in MXFP8 */
    MAX_TAPS = 4,     /* of a short convolution */
};

/* The matrices of a norm, inputs first. */
typedef enum {
    NORM_X,
    NORM_RESIDUAL, /* optional: added to x */
    NORM_DY,
    NORM_DSUM, /* optional: added to dx */
    NORM_Y,
    NORM_SUM, /* optional: receives x + residual */
    NORM_DX,
    NORM_MATRICES
} norm_matrix;

typedef struct {
    void *data; /* NULL if the matrix is absent */
    int64_t stride;
} strided_rows;

/* y = normalize(x) * weight + bias, row by row, or its gradient. An output may be an input.
 * A row's results do not depend on the other rows. */
typedef struct {
    int64_t rows, width;
    orthic_dtype dtype; /* of the matrices */
    bool centered;      /* LayerNorm; otherwise RMSNorm */
    bool prefetches;    /* the rows may not be in cache */
    bool streams;       /* nor will the results stay there */
    double epsilon;
    strided_rows at[NORM_MATRICES];
    /* The rest is optional, and float32 unless the matrices are float64. */
    const void *weight, *bias; /* [width] */
    void *mean, *deviation;    /* [rows]: results */
    void *dweight, *dbias;     /* [width], both or neither: the gradient adds to them, row by row */
    /* [rows], not with float64. It receives 1 / deviation. If the gradient gets it, then x is the
     * normalized rows, so that the input itself need not be kept; there is no dweight then. */
    float *scale;
} norm_rows;

/* y[t] = x[t] + the sum over j < taps of weights[j] * x[t - j], for each channel. Rows before the
 * start of a sequence count as zeros. */
typedef struct {
    int64_t rows, width, taps;
    const int32_t *positions; /* [rows]: how many rows before each are of its sequence */
    orthic_dtype dtype;       /* of x and y: float32 or bfloat16 */
    const void *x;            /* dense */
    const float *weights;     /* [taps, width] */
} short_convolution;

/* Of AdamW and Lion. AdamW's bias corrections are folded into step_size and epsilon. */
typedef struct {
    float gradient_scale, beta1, beta2;
    float rest1, rest2; /* 1 - beta */
    float decay;        /* 1 - lr * weight_decay */
    float step_size, epsilon;
    /* Below least_variance it may have underflowed; its root is then at least mean_bound |m|. */
    float least_variance, mean_bound;
    bool cautious;
} elementwise_constants;

typedef struct {
    const gemm_kernels *gemm;

    /* to[j, i] = from[i, j] */
    void (*transpose)(const float *from, int64_t from_stride, int64_t rows, int64_t cols, float *to,
                      int64_t to_stride);
    /* Copies the lower triangle of a square matrix over its upper one. */
    void (*mirror)(float *square, int64_t stride, int64_t size);
    /* Runs only multiply-adds for `rounds`; returns the floating-point operations done. */
    double (*fma_loop)(int64_t rounds, float *sink);

    /* From bfloat16 or float16, and to them. */
    void (*from_half)(orthic_dtype dtype, const void *from, float *to, int64_t count);
    void (*to_half)(orthic_dtype dtype, const float *from, void *to, int64_t count);
    /* From short rows of bfloat16 to a dense [rows, cols]. */
    void (*from_bf16_rows)(const void *from, int64_t stride, int64_t rows, int64_t cols, float *to);

    /* To whole groups of base/dtypes/quantized.h, padded with zeros; and from a quantized matrix
     * with contiguous rows to dense float32. */
    void (*quantize_groups)(int bits, const float *x, int64_t count, void *groups);
    void (*dequantize_rows)(const matrix *x, int64_t rows, int64_t cols, float *to);

    /* Float8 codes of x times a scale, and values of codes over one. `step` is 1 for a scale to
     * each element, or 0. */
    void (*encode)(orthic_dtype dtype, const float *x, const float *scales, int64_t step,
                   uint8_t *codes, int64_t count);
    void (*decode)(orthic_dtype dtype, const uint8_t *codes, const float *scales, int64_t step,
                   float *x, int64_t count);
    /* The largest |x|; and each of `largest` raised to its |x|. Not finite where an x is not. */
    float (*largest_magnitude)(const float *x, int64_t count);
    void (*raise_magnitudes)(float *largest, const float *x, int64_t count);
    /* x rounded to MXFP8, as dense bfloat16: with blocks along a row, or with each column of at
     * most MX_BLOCK rows as a block. */
    void (*round_mx_row)(const float *x, uint16_t *to, int64_t count);
    void (*round_mx_columns)(const float *x, int64_t stride, int64_t rows, int64_t cols,
                             uint16_t *to);

    float (*sum)(const float *x, int64_t count);
    float (*dot)(const float *x, const float *y, int64_t count);
    /* Neither overflows nor underflows; not finite only if an element is not. */
    double (*sum_squares)(const float *x, int64_t count);
    /* out = a * x, and out = a * x + b * y. out may be an input. */
    void (*scale)(float *out, float a, const float *x, int64_t count);
    void (*combine)(float *out, float a, const float *x, float b, const float *y, int64_t count);

    /* y = x * gain + bias, and sums += x * factor. The bias and the factor may be NULL. */
    void (*affine)(float *y, const float *x, const float *gain, const float *bias, int64_t count);
    void (*add_scaled)(float *sums, const float *x, const float *factor, int64_t count);

    void (*norm)(const norm_rows *job);
    void (*norm_gradient)(const norm_rows *job);

    /* For the rows [first, end). The gradient overwrites those of dx, and dweights with the terms
     * of those rows of x. */
    void (*convolve)(const short_convolution *c, int64_t first, int64_t end, void *y);
    void (*convolve_gradient)(const short_convolution *c, int64_t first, int64_t end,
                              const float *dy, float *dx, float *dweights);

    /* Rotates pair (j, j + half) of each of `heads` consecutive heads, in place:
     * (a, b) to (a cos + b sin, b cos - a sin), with sin times `direction`. */
    void (*rotate)(float *x, int64_t heads, int64_t half, const float *cos, const float *sin,
                   float direction);

    /* On scores[keys, QUERY_GROUP] with stride QUERY_BLOCK. Query j sees the keys below
     * visible + j: the last `window` of them, or all if that is 0. Raises each query's max,
     * overwrites the scores with exp(score - max), 0 where unseen, and adds them to its sum.
     * Earlier weights need the factor `correction`, which the sum has got. */
    void (*causal_softmax)(float *scores, int64_t keys, int64_t visible, int64_t window, float *max,
                           float *sum, float *correction);
    /* Same layout. Overwrites scores with P = exp(score - logsumexp), and dp with P * (dp - delta).
     */
    void (*causal_softmax_gradient)(float *scores, float *dp, int64_t keys, int64_t visible,
                                    int64_t window, const float *logsumexp, const float *delta);

    /* The two passes of a row's softmax. The second overwrites x with exp((x - max) factor), and
     * returns the sum. */
    float (*maximum)(const float *x, int64_t count);
    double (*exponentiate)(float *x, int64_t count, float max, float factor);

    /* Returns -log softmax(logits)[target]. Overwrites the logits: with the gradient of that times
     * `weight`, unless weight is 0. */
    float (*cross_entropy)(float *logits, int64_t count, int64_t target, float weight);

    /* m = mu m + scale g; out = mu m + scale g with Nesterov, and m without. */
    void (*momentum)(float *m, const float *g, float *out, int64_t count, float mu, float scale,
                     bool nesterov);
    /* w = decay * w - step * u; if cautious, w decays only where w u >= 0. */
    void (*descend)(float *w, const float *u, int64_t count, float decay, float step,
                    bool cautious);
    void (*adamw)(float *w, const float *g, float *m, float *v, int64_t count,
                  const elementwise_constants *constants);
    void (*lion)(float *w, const float *g, float *m, int64_t count,
                 const elementwise_constants *constants);
    /* m += scale g. Returns the sum of the new |m|, and adds each to `sums` unless that is NULL. */
    float (*accumulate)(float *m, const float *g, int64_t count, float scale, float *sums);
} kernel_table;

extern const kernel_table kernels_scalar, kernels_neon, kernels_avx2, kernels_avx512;

const kernel_table *kernels_of(const orthic_context *context);

/* The fastest one for the format. For bf16 that is float32's, on a processor without bfloat16. */
const microkernel *microkernel_of(const orthic_context *context, operand_format format);
bool multiplies_bf16(const orthic_context *context);

enum { LEAST_16_BIT_SIDE = 64 }; /* a smaller product does not repay packing */

/* The faster of bf16 and int16 for a product with no side below `least_side`, or float32 if they
 * would gain nothing. */
operand_format sixteen_bit_format(const orthic_context *context, int64_t least_side);
