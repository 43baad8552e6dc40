/* Ordering numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void sort_doubles(double *values, size_t count);

/* The k-th largest of `count` values, for 1 <= k <= count. `heap` is scratch for k values. */
float kth_largest(const float *values, int64_t count, int64_t k, float *heap);

/* The indices of the k largest, in rising order. Among equal values the earlier ones win. */
void select_largest(const float *values, int64_t count, int64_t k, float *heap, int32_t *places);
