/* Orthic: LayerNorm and RMSNorm. base.h has the conventions, and docs/norms.md the equations.
 *
 * x is float32, bfloat16, float16 or float64, with any strides. All tensors of its shape have its
 * dtype, and an output among them may be exactly one of the inputs. weight, bias and their
 * gradients have the shape of the normalized axes, and x's dtype or, beside 16 bits, float32.
 * An optional tensor is left out with NULL or an empty view. */
#ifndef ORTHIC_NORM_H
#define ORTHIC_NORM_H

#include "orthic/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t struct_size;
    double epsilon;
    int32_t axis;       /* the first that is normalized; a negative one counts from the end */
    int32_t axis_count; /* how many are normalized together */
    /* All optional. */
    const orthic_tensor *residual; /* x + residual, rounded to their dtype, takes the place of x */
    const orthic_tensor *sum;      /* receives that */
    const orthic_tensor *dsum;     /* for the gradient: what else flows back into the sum */
    /* These receive the mean and sqrt(variance + epsilon) of each row; for RMSNorm, 0 and the root
     * mean square. Dense, with one element per row: float64 if x is, and otherwise float32. */
    const orthic_tensor *mean, *deviation;
} orthic_norm_options;

static inline orthic_norm_options orthic_norm_defaults(void) {
    orthic_norm_options options = {sizeof options, 1e-5, -1, 1, NULL, NULL, NULL, NULL, NULL};
    return options;
}

/* weight, bias and options are optional. */
ORTHIC_API orthic_status orthic_layer_norm(orthic_context *context, const orthic_tensor *x,
                                           const orthic_tensor *weight, const orthic_tensor *bias,
                                           const orthic_tensor *y,
                                           const orthic_norm_options *options, orthic_error *error);
ORTHIC_API orthic_status orthic_rms_norm(orthic_context *context, const orthic_tensor *x,
                                         const orthic_tensor *weight, const orthic_tensor *bias,
                                         const orthic_tensor *y, const orthic_norm_options *options,
                                         orthic_error *error);

/* The gradients overwrite dx, and the optional dweight and dbias. They need no statistics from the
 * forward call, only its x, weight and options. If those have a residual, they need the sum too,
 * and dx is also the residual's gradient. */
ORTHIC_API orthic_status orthic_layer_norm_backward(
    orthic_context *context, const orthic_tensor *x, const orthic_tensor *weight,
    const orthic_tensor *dy, const orthic_tensor *dx, const orthic_tensor *dweight,
    const orthic_tensor *dbias, const orthic_norm_options *options, orthic_error *error);
ORTHIC_API orthic_status orthic_rms_norm_backward(
    orthic_context *context, const orthic_tensor *x, const orthic_tensor *weight,
    const orthic_tensor *dy, const orthic_tensor *dx, const orthic_tensor *dweight,
    const orthic_tensor *dbias, const orthic_norm_options *options, orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
