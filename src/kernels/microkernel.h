/* The contract between the matmul engine and its microkernels. docs/architecture.md explains it. */
#pragma once

#include "base/matrix.h"

enum {
    TILE_ROWS = 6,                      /* MR of every microkernel on vectors */
    PACKED_ROWS = 8 * TILE_ROWS,        /* and their MC: whole tiles and whole vectors */
    MAX_MC = 64,                        /* rows of A that are packed at once */
    MAX_A_STEPS = 512,                  /* of a packed row of A */
    PACKED_A_STRIDE = MAX_A_STEPS + 16, /* in floats; it spreads the rows over the cache's sets */
    ROTATION_SIZE = 64,                 /* elements of the sum that int8 rotates together */
};

typedef enum { ACTIVATION_RELU2, ACTIVATION_GELU, ACTIVATION_SILU } activation_kind;

/* What becomes of a finished sum s. z and factor are the epilogue's, and f is its activation. */
typedef enum {
    FINISH_NONE,
    FINISH_RELU2,          /* C = relu(s)^2 */
    FINISH_RELU2_GRADIENT, /* C = s times the slope of relu^2, from that function's saved output */
    FINISH_ACTIVATION, /* z = s and C = f(z); or with a factor, factor = s and C = f(z) factor */
    /* s is the gradient of that C. Writes C again, and overwrites z and factor with their
     * gradients. */
    FINISH_ACTIVATION_GRADIENT,
} finish_kind;

static inline bool finish_has_z(finish_kind finish) {
    return finish == FINISH_ACTIVATION || finish == FINISH_ACTIVATION_GRADIENT;
}

/* left[m, rank] right[rank, n], both float32 with contiguous rows. A rank of 0 is no term. */
typedef struct {
    const float *left, *right;
    int64_t rank, left_stride, right_stride;
} low_rank_term;

/* s = alpha A B + beta addend + bias + term, and then the finish. Without an addend, C is never
 * read. */
typedef struct {
    float alpha, beta;
    const void *addend; /* NULL, C itself, or apart from C; float32, or float64 if the product is */
    int64_t addend_stride;
    finish_kind finish;
    const void *saved; /* for FINISH_RELU2_GRADIENT; like C in dtype and strides */
    activation_kind activation;
    void *z, *factor;   /* of C's dtype, with contiguous rows; the factor may be NULL */
    int64_t z_stride;   /* of both */
    low_rank_term term; /* not with float64 */
} epilogue;

/* Memory that will be read next: `rows` runs of `bytes`, which start `stride` bytes apart. */
typedef struct {
    const char *start;
    int64_t rows, bytes, stride;
} upcoming_block;

typedef struct {
    const float *start;
    int64_t count;
} float_range;

/* A product whose operands are near enough to be in cache. Its sum has k steps, and strides count
 * what a step takes of one row: a float32, a float64, two 16-bit numbers or four bytes.
 *   A[i, p] = a[i * a_row + p * a_depth]
 *   B[p, j] = b[j / nr * b_panel + j % nr + p * b_depth]
 * Every element of C is one chain of multiply-adds in the order of p, wherever its tile falls. */
typedef struct {
    int64_t m, n, k;
    const void *a, *b;
    int64_t a_row, a_depth, b_panel, b_depth;
    float *a_buffer; /* NULL; or if a_row is 1, [k, mr] to gather the rows at hand in */
    /* Both NULL, or factors on the sums of each row and column, readable up to whole tiles. */
    const float *a_scales, *b_scales;
    void *c;
    int64_t c_stride;
    orthic_dtype c_dtype;
    const void *bias; /* NULL or [n], of the addend's dtype */
    epilogue epilogue;
    bool streams_b; /* a packed B comes from memory, and few rows use it */
    bool lower;     /* only C[i, j] with j <= i + diagonal is needed; a few more are written */
    int64_t diagonal;
    upcoming_block
        upcoming[2];  /* of A and B: fetched into the second cache, a little before each tile */
    float_range next; /* or this, a cache line at a time between the multiply-adds */
} block_product;

/* A block [rows, depth] of A, or of B transposed, to be converted and packed. */
typedef struct {
    matrix from; /* with a stride of 1, unless the microkernel's format is float32 or float64 */
    int64_t rows, depth;
    /* Each NULL or [rows]: a row stands for row * gain + bias. They need from.row == 1. */
    const float *gain, *bias;
    void *to;
    int64_t panel_stride; /* of B, in steps */
    float *scales; /* with integers, receives what 1 stands for in each row, up to a whole nr */
} packing;

/* What a microkernel multiplies. */
typedef enum {
    FORMAT_FLOAT32,
    FORMAT_BF16,
    FORMAT_INT16,
    FORMAT_INT8,
    FORMAT_FLOAT64,
    /* Only in a request to the engine, which then asks auto_format or sixteen_bit_format. */
    FORMAT_AUTO,
    FORMAT_16_BITS,
} operand_format;

typedef struct microkernel {
    operand_format format;
    const char *instructions; /* a name to print; only int8 sets this field and the next */
    double speedup;           /* over float32, by the instructions' nominal rates */
    int64_t mr, nr;           /* the tile of C that stays in registers */
    int64_t mc;               /* rows of A to pack at once: whole tiles, and at most MAX_MC */
    int64_t kc;               /* the depth of a block; bf16 and int8 may have twice that */
    int64_t kr; /* packing pads the depth with zeros to a multiple of this power of two */
    /* Above 0 if `run` also reads float32 in place, A with any strides and B with contiguous rows.
     * It is the depth of a block whose A is transposed. */
    int64_t kc_transposed;
    void (*pack_a)(const packing *block); /* to rows that are PACKED_A_STRIDE floats apart */
    void (*pack_b)(const packing *block); /* to panels of [steps, nr] */
    /* May read packed operands up to whole tiles, whatever the padding holds. */
    void (*run)(const block_product *product);
} microkernel;

static inline int64_t format_steps(operand_format format, int64_t kr, int64_t depth) {
    const int64_t padded = (depth + kr - 1) & -kr;
    return format == FORMAT_INT8                             ? padded / 4
           : format == FORMAT_BF16 || format == FORMAT_INT16 ? padded / 2
                                                             : padded;
}

static inline bool is_integer_format(operand_format format) {
    return format == FORMAT_INT16 || format == FORMAT_INT8;
}

static inline int64_t packed_steps(const microkernel *kernel, int64_t depth) {
    return format_steps(kernel->format, kernel->kr, depth);
}

/* The dtype of a microkernel's sums, addend and bias. A packed step has the same size. */
static inline orthic_dtype sum_dtype(const microkernel *kernel) {
    return kernel->format == FORMAT_FLOAT64 ? ORTHIC_FLOAT64 : ORTHIC_FLOAT32;
}

/* C[m, n] = A[m, k] B[n, k]', for small m. An element has the same bits wherever it lies. */
typedef struct {
    int64_t m, n, k;
    const float *a, *b;
    float *c;
    int64_t a_stride, b_stride, c_stride;
    float_range next; /* fetched meanwhile */
} dot_products;

/* The microkernels that every instruction set has. */
typedef struct {
    microkernel float32, float64, int16;
    const microkernel *int8;
    void (*multiply_dots)(const dot_products *products);
} gemm_kernels;

extern const gemm_kernels gemm_scalar, gemm_neon, gemm_avx2, gemm_avx512;
extern const microkernel int16_avx_vnni, int16_avx512_vnni, bf16_avx512, bf16_amx, bf16_neon;
extern const microkernel int8_scalar, int8_avx2, int8_avx512;
extern const microkernel int8_avx_vnni, int8_avx512_vnni, int8_amx, int8_neon_dot, int8_neon_i8mm;
