/* Orthic: operations on tensor views. base.h has the conventions.
 *
 * Inputs are never written. Results have the same bits on any number of threads. */
#ifndef ORTHIC_OPS_H
#define ORTHIC_OPS_H

#include "orthic/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* c = alpha a b + beta c, for float32 matrices. a and b may have any strides; c needs contiguous
 * rows or columns and its own memory. With beta 0, c is not read. */
ORTHIC_API orthic_status orthic_matmul(orthic_context *context, double alpha,
                                       const orthic_tensor *a, const orthic_tensor *b, double beta,
                                       const orthic_tensor *c, orthic_error *error);

/* The functions below take a matrix or a batch of them in the last two axes, with any dtypes and
 * strides, and compute in float32. */

/* out = x x', dion's ns_line_1. One triangle is computed, and mirrored. */
ORTHIC_API orthic_status orthic_gram(orthic_context *context, const orthic_tensor *x,
                                     const orthic_tensor *out, orthic_error *error);

/* out = alpha x x' + beta x for symmetric x, dion's ns_line_2. */
ORTHIC_API orthic_status orthic_symmetric_quadratic(orthic_context *context, double alpha,
                                                    const orthic_tensor *x, double beta,
                                                    const orthic_tensor *out, orthic_error *error);

/* The Q of x' = Q R, transposed. A row that depends on those before it becomes zero. out is either
 * x itself or apart from it. */
ORTHIC_API orthic_status orthic_orthonormalize_rows(orthic_context *context, const orthic_tensor *x,
                                                    const orthic_tensor *out, orthic_error *error);

/* The (a, b, c) of each step X <- a X + (b R + c R R) X, where R = X X'. */
typedef enum {
    ORTHIC_POLAR_EXPRESS = 0, /* five steps, after dividing by 1.02 norm + epsilon */
    ORTHIC_FIVE_STEP = 1,     /* dion's earlier table; this and the rest divide by norm + epsilon */
    ORTHIC_CLASSIC = 2,       /* (3.4445, -4.7750, 2.0315) five times */
    ORTHIC_OWN_TABLE = 3,
} orthic_coefficient_table;

/* How the steps are computed. All forms agree up to rounding. */
typedef enum {
    ORTHIC_FORM_AUTO = 0,      /* the cheaper of SYMMETRIC and GRAM for the shape */
    ORTHIC_FORM_PLAIN = 1,     /* three full products a step */
    ORTHIC_FORM_SYMMETRIC = 2, /* one triangle of R and of R R */
    ORTHIC_FORM_GRAM = 3,      /* several steps on R alone between visits to X */
} orthic_iteration_form;

typedef struct {
    size_t struct_size;
    orthic_coefficient_table table;
    orthic_iteration_form form;
    double epsilon;
    int32_t steps;                   /* of ORTHIC_OWN_TABLE: 1 to 100 */
    const double (*coefficients)[3]; /* of ORTHIC_OWN_TABLE: [steps] */
    bool is_normalized;              /* the caller has done the table's division */
    /* With ORTHIC_FORM_AUTO, products may round their operands to 16 bits where that is faster, on
     * all but small matrices: to bfloat16 with AMX, and to scaled integers with VNNI or AVX2.
     * Results then move by up to 4%. */
    bool allows_bfloat16;
    double least_norm; /* the table's divisor is at least this, as with torch.optim.Muon's eps */
    /* Beside allows_bfloat16, where that leads to integers: the Gram form does not start again, and
     * the symmetric form takes its last two steps in int8. Results then move by up to 15%. */
    bool allows_int8;
} orthic_newton_schulz_options;

static inline orthic_newton_schulz_options orthic_newton_schulz_defaults(void) {
    orthic_newton_schulz_options options = {
        sizeof options, ORTHIC_POLAR_EXPRESS, ORTHIC_FORM_AUTO, 1e-7, 0, NULL, false, false, 0,
        false};
    return options;
}

/* Moves the singular values of each matrix close to 1. out is either x itself or apart from it.
 * Zero maps to zero; a matrix with a NaN or an infinity gives NaNs. `options` may be NULL.
 *
 * On a GPU, x and out are dense and share a dtype, in which the steps are stored; bfloat16 has no
 * Gram form. Unless `is_normalized`, the call waits for the stream to learn the norms. */
ORTHIC_API orthic_status orthic_newton_schulz(orthic_context *context, const orthic_tensor *x,
                                              const orthic_tensor *out,
                                              const orthic_newton_schulz_options *options,
                                              orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
