/* Casts between matrices of float32 and of float8, over all threads. A code stands for its value
 * over its scale. */
#pragma once

#include "kernels/kernels.h"

/* What shares a scale. */
typedef enum { SCALE_ALL, SCALE_ROWS, SCALE_COLUMNS } scale_axis;

/* Both matrices have contiguous rows. */
typedef struct {
    int64_t rows, cols;
    float *x;
    int64_t x_stride;
    orthic_dtype dtype;
    uint8_t *codes;
    int64_t codes_stride;
    scale_axis axis;
    float *scales; /* 1, [rows] or [cols] */
} float8_cast;

/* The scales that take each largest magnitude to the format's, or the powers of two below those. A
 * group that is not finite gets a scale that is 0 or NaN. */
void float8_find_scales(orthic_context *context, const float8_cast *cast, bool powers_of_two);

void float8_encode(orthic_context *context, const float8_cast *cast);
void float8_decode(orthic_context *context, const float8_cast *cast);
