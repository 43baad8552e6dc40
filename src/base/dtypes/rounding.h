/* Stochastic rounding, so that updates below a 16-bit weight's last digit still move it on average.
 */
#pragma once

#include "orthic/base.h"

/* Moves each value to one of its two neighbours in the 16-bit `dtype`, the nearer more often. The
 * draws depend on `key` and on the element's index, which starts at `first`. Finite values stay
 * finite. */
void round_stochastically(orthic_dtype dtype, uint64_t key, int64_t first, int64_t count,
                          float *values);
