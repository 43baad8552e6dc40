/* Orthic: consecutive runs of rows, each times a matrix of its own. base.h has the conventions.
 *
 * Segment s has lengths[s] rows, and the `count` lengths sum to all rows. The tensors of a call
 * share one dtype, and may have any strides. float64 is summed in float64, and the others in
 * float32. Every element of an output is written, with the same bits on any number of threads.
 * An optional tensor is left out with NULL or an empty view.
 *
 * On a GPU each matrix needs contiguous rows or columns, and the lengths stay in host memory. */
#ifndef ORTHIC_SEGMENT_H
#define ORTHIC_SEGMENT_H

#include "orthic/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* On a CPU all give the same bits. On a GPU they are one grouped call, or a call for each. */
typedef enum {
    ORTHIC_SEGMENTS_BY_SHAPE = 0,
    ORTHIC_SEGMENTS_GROUPED = 1,    /* all in one parallel region, balanced by their work */
    ORTHIC_SEGMENTS_ONE_BY_ONE = 2, /* all threads finish one before they start the next */
} orthic_segment_strategy;

typedef struct {
    size_t struct_size;
    orthic_segment_strategy strategy;
    /* On a CPU, products whose k and n are at least 128 may round float32 and bfloat16 operands to
     * 16 bits where that is faster: to bfloat16, or to scaled integers. It is 0 or 1; a bool would
     * lie in the padding that ends the struct of release 0.1. */
    int64_t allow_16_bit;
} orthic_segment_options;

static inline orthic_segment_options orthic_segment_defaults(void) {
    orthic_segment_options options = {sizeof options, ORTHIC_SEGMENTS_BY_SHAPE, 0};
    return options;
}

/* c_s = a_s b[s] + bias, for a [rows, k], b [count, k, n] and c [rows, n]. Weights that are stored
 * as [count, n, k] go through orthic_transposed. bias, [n] or [count, n], and options are optional.
 */
ORTHIC_API orthic_status orthic_segment_matmul(orthic_context *context, const int64_t *lengths,
                                               int64_t count, const orthic_tensor *a,
                                               const orthic_tensor *b, const orthic_tensor *bias,
                                               const orthic_tensor *c,
                                               const orthic_segment_options *options,
                                               orthic_error *error);

/* da_s = dc_s b[s]', db[s] = a_s' dc_s, and dbias, each optional. a is needed only for db, and b
 * only for da. An empty segment's db is zero. */
ORTHIC_API orthic_status orthic_segment_matmul_backward(
    orthic_context *context, const int64_t *lengths, int64_t count, const orthic_tensor *a,
    const orthic_tensor *b, const orthic_tensor *dc, const orthic_tensor *da,
    const orthic_tensor *db, const orthic_tensor *dbias, const orthic_segment_options *options,
    orthic_error *error);

/* For inference on a CPU: a copy of b [count, k, n] in the layout of the kernels. b may change or
 * go afterwards. Only read from then on, it serves any contexts with the same instruction set. Of
 * the options, allow_16_bit counts here and not in the products. */
typedef struct orthic_packed_segments orthic_packed_segments;

ORTHIC_API orthic_status orthic_packed_segments_create(orthic_context *context,
                                                       const orthic_tensor *b,
                                                       const orthic_segment_options *options,
                                                       orthic_packed_segments **packed,
                                                       orthic_error *error);
ORTHIC_API void orthic_packed_segments_destroy(orthic_packed_segments *packed);

/* As orthic_segment_matmul, for an a with contiguous rows. */
ORTHIC_API orthic_status orthic_segment_matmul_packed(
    orthic_context *context, const int64_t *lengths, int64_t count, const orthic_tensor *a,
    const orthic_packed_segments *b, const orthic_tensor *bias, const orthic_tensor *c,
    const orthic_segment_options *options, orthic_error *error);

#ifdef __cplusplus
}
#endif
#endif
