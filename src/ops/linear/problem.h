/* A linear layer y = x W' + bias, as one pass sees it. */
#pragma once

#include "matmul/precision.h"
#include "matmul/problem.h"
#include "ops/row_selection.h"

/* A weight as its products read it. A matrix without data is packed anew in each product. */
typedef struct {
    matrix forward[2]; /* W', or the two halves of a gated layer's */
    matrix backward;   /* W */
} packed_weight;

/* For selective.h: the first `outputs` outputs are needed in the chosen rows only. */
typedef struct {
    int64_t outputs; /* 0 if nothing is selected */
    row_selection rows;
    const packed_weight *packed; /* [2]: of each selective_part */
    float *scratch;              /* [selective_scratch_floats] */
} output_selection;

/* Activations have contiguous rows. They are float32, or bfloat16 unless the precision is float8.
 */
typedef struct {
    int64_t rows, inputs, outputs;
    matrix x;          /* [rows, inputs] */
    matrix y;          /* [rows, outputs], or half as wide if gated */
    matrix weight;     /* [outputs, inputs]; with groups, a batch of them */
    const float *bias; /* NULL or [groups, outputs]; its gradient is columns_sum of dy */
    precision_kind precision;
    /* The first half of the outputs is the z of FINISH_ACTIVATION, and the second its factor. */
    bool is_gated;
    int64_t
        second_left; /* how far the left factor of the second half's term lies from the first's */
    /* Its dy is the loss's gradient, with one large element in each row. Beside that, int8 would
     * round all the others to zero, which biases dx; so dx takes 16 bits. */
    bool is_head;
    /* NULL, or [groups]: each run of so many rows has a weight of its own, as experts do. */
    const int64_t *lengths;
    int64_t groups;
    packed_weight packed;
    void *packing_room; /* NULL, or for matmul_just_in_time */
    output_selection selected;
} linear_problem;

typedef struct {
    matrix dy; /* [rows, outputs], of y's dtype */
    /* [rows, inputs], or no data. It lies apart from x, or is x with FINISH_ACTIVATION_GRADIENT,
     * which then writes x again for the weight's gradient. */
    matrix dx;
    epilogue dx_epilogue;
    float *dweight;  /* dense rows with the weight's step, or NULL if that is frozen */
    bool accumulate; /* into dweight */
    /* Each NULL or [inputs]: the layer's input was x * gain + bias. */
    const float *x_gain, *x_bias;
} linear_gradients;

/* A gated layer's product has all of its outputs, and goes to the epilogue's z. */
matmul_problem linear_output_product(const linear_problem *layer, epilogue y_epilogue);
/* Half 0 or 1 of that. The second one finishes both. */
matmul_problem linear_gated_half(const linear_problem *layer, matmul_problem whole, int half);
matmul_problem linear_input_product(const linear_problem *layer, const linear_gradients *g);
matmul_problem linear_weight_product(const linear_problem *layer, const linear_gradients *g);
