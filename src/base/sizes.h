/* Arithmetic on 64-bit sizes. */
#pragma once

#include <stdint.h>

#define COUNT_OF(array) ((int64_t)(sizeof(array) / sizeof((array)[0])))

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

/* The size of the fewest equal pieces, each at most `limit`, that cover `total` > 0. */
static inline int64_t even_piece(int64_t total, int64_t limit) {
    return ceil_div(total, ceil_div(total, limit));
}

/* For sizes that are not negative. They stop at INT64_MAX, which no allocation can satisfy. */
static inline int64_t size_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t size_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}
