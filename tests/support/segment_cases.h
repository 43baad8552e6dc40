/* Random operands of a segment product, with its results from float64 loops. */
#pragma once

#include "support/tensors.h"

/* A GPU takes the first three. */
typedef enum { BY_ROWS, TRANSPOSED, PADDED, SLICED, BROADCAST, LAYOUTS } layout;

/* The last two axes have that layout. A leading size of -1 leaves that axis out. */
orthic_tensor laid_out(orthic_dtype dtype, layout how, int64_t count, int64_t rows, int64_t cols);

typedef struct {
    orthic_dtype dtype;
    const int64_t *lengths;
    int64_t count, k, n;
    layout of_rows, of_weights;
    int bias_axes;
} segment_case;

enum { C, DA, DB, DBIAS, OUTPUTS };

typedef struct {
    orthic_tensor a, b, bias, dc; /* the bias may be absent */
    double *expected[OUTPUTS];
} segment_inputs;

segment_inputs segment_inputs_of(const segment_case *s);

/* Filled with NaN. */
void segment_outputs_of(const segment_case *s, orthic_tensor out[OUTPUTS]);

/* Also that an empty segment's gradient is exactly zero. */
void assert_segment_outputs(const segment_case *s, const segment_inputs *in,
                            const orthic_tensor out[OUTPUTS]);
