/* The orthonormal factor of a QR factorization, by blocked Gram-Schmidt. */
#pragma once

#include "kernels/kernels.h"

int64_t qr_scratch_floats(int64_t rows);

/* In place on dense x[rows, length]: each row becomes the unit vector along what the rows before it
 * leave of it. If that is no more than the rounding noise of the longest row, the row becomes zero.
 */
void qr_orthonormalize_rows(orthic_context *context, float *x, int64_t rows, int64_t length,
                            float *scratch);
