/* Guarded arrays. One ends at a page that faults on any access, and has guard bytes before it.
 * They live until release_arrays, which checks the guards. */
#pragma once

#include "support/harness.h"

void *guarded_bytes(int64_t bytes);
void release_arrays(void);

float *filled_floats(int64_t count, float value);
float *random_floats(int64_t count); /* standard normal; each call gives other values */
float *copied_floats(const float *values, int64_t count);
/* Rounds in place to multiples of 2^exponent, at most 15 of them: values that e4m3 holds exactly
 * under any scale that is a power of two. */
void round_to_four_bits(float *values, int64_t count, int exponent);
double *zero_doubles(int64_t count);
double *widened(const float *values, int64_t count);
/* Copies from float32 to a dtype, and back. */
void *converted(const float *values, int64_t count, orthic_dtype dtype);
float *as_floats(const void *values, int64_t count, orthic_dtype dtype);

/* Elements of a [rows, cols] matrix with that stride: the last row has no padding. */
static inline int64_t extent(int64_t rows, int64_t cols, int64_t stride) {
    return rows > 0 && cols > 0 ? (rows - 1) * stride + cols : 0;
}

/* No element is further from its float64 value than `tolerance` times the largest of those. Where
 * the expected value is NaN, so is the result: that marks memory that must stay untouched. */
#define assert_close(got, expected, count, tolerance) \
    check_close(got, expected, count, tolerance, __FILE__, __LINE__)
void check_close(const float *got, const double *expected, int64_t count, double tolerance,
                 const char *file, int line);

/* The norm of the difference, over that of `exact`. */
double relative_distance(const float *got, const float *exact, int64_t count);

#define assert_same_bits(a, b, count) assert_memory_equal(a, b, (size_t)(count) * sizeof(float))
