/* The k largest of `count` values, for 1 <= k <= count. `heap` is scratch for k values. */
#pragma once

#include <stdint.h>

float kth_largest(const float *values, int64_t count, int64_t k, float *heap);

/* Their places, in rising order. Among equal values the earlier ones win. */
void select_largest(const float *values, int64_t count, int64_t k, float *heap, int32_t *places);
