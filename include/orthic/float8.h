/* Orthic: float8. base.h has the conventions, and docs/precision.md the formats.
 *
 * A float8 matrix q with its scales stands for q / scales. The scales are a dense float32 matrix
 * whose shape says what shares one: [1, 1], [rows, 1] or [1, columns]; NULL is a single 1. The
 * other matrices are float32 or float8, with contiguous rows or contiguous columns, and an output
 * lies apart from the inputs. */
#ifndef ORTHIC_FLOAT8_H
#define ORTHIC_FLOAT8_H

#include "orthic/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the scales that take each largest |x|, or 1e-12 if that is more, to the largest value of
 * `dtype`; or the powers of two below those. A NaN or an infinity makes its scale 0 or NaN. */
ORTHIC_API orthic_status orthic_float8_scales(orthic_context *context, const orthic_tensor *x,
                                              orthic_dtype dtype, bool powers_of_two,
                                              const orthic_tensor *scales, orthic_error *error);

/* q = x * scales, to nearest with ties to even. Finite values saturate; NaN and infinity stay not
 * finite. q and x are contiguous along the same axis, here and in the next. */
ORTHIC_API orthic_status orthic_float8_encode(orthic_context *context, const orthic_tensor *x,
                                              const orthic_tensor *scales, const orthic_tensor *q,
                                              orthic_error *error);

/* x = q / scales. */
ORTHIC_API orthic_status orthic_float8_decode(orthic_context *context, const orthic_tensor *q,
                                              const orthic_tensor *scales, const orthic_tensor *x,
                                              orthic_error *error);

/* c = (a / a_scales) (b / b_scales) with float32 sums. Scales may not vary along the sum, and c has
 * contiguous rows. */
ORTHIC_API orthic_status orthic_float8_matmul(orthic_context *context, const orthic_tensor *a,
                                              const orthic_tensor *a_scales, const orthic_tensor *b,
                                              const orthic_tensor *b_scales, const orthic_tensor *c,
                                              orthic_error *error);

/* c = a b in emulated MXFP8, for float32 matrices; c has contiguous rows. Each 32 values along the
 * sum are rounded to e4m3 times the least power of two that holds them, and the last block may be
 * shorter. A NaN or an infinity makes its block NaN, and a value above 3.3e38 may round to
 * infinity. */
ORTHIC_API orthic_status orthic_mxfp8_matmul(orthic_context *context, const orthic_tensor *a,
                                             const orthic_tensor *b, const orthic_tensor *c,
                                             orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
