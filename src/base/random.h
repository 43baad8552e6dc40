/* Counter-based random numbers: a draw is a pure function of its key and its index, so it is the
 * same on any thread and after any resume. */
#pragma once

#include <stdint.h>

/* The first level of every key, so that no two uses share draws. Stored runs depend on these. */
typedef enum {
    RANDOM_INIT = 1,
    RANDOM_DATA_ORDER = 2,
    RANDOM_SAMPLING = 3,
    RANDOM_ROUNDING = 4,
    RANDOM_FILL = 5,
    RANDOM_PARAMETER = 6,
    RANDOM_HELD_OUT = 7,
} random_purpose;

/* SplitMix64's finaliser: a bijection in which every input bit moves every output bit. */
static inline uint64_t random_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
    return x ^ (x >> 31);
}

/* 64 random bits, which may also serve as the key of a further level. */
static inline uint64_t random_bits(uint64_t key, uint64_t index) {
    return random_mix(key + (index + 1) * 0x9e3779b97f4a7c15u);
}

static inline uint64_t random_key(uint64_t seed, random_purpose purpose, uint64_t stream) {
    return random_bits(random_bits(random_mix(seed), purpose), stream);
}

/* In [0, 1). */
static inline double random_uniform(uint64_t key, uint64_t index) {
    return (double)(random_bits(key, index) >> 11) * 0x1p-53;
}

/* out[i] = deviation times standard normal draw number first + i. */
void random_normal(uint64_t key, int64_t first, int64_t count, float deviation, float *out);

/* Where a shuffle of 0 .. count - 1 sends `index`, in constant memory. */
int64_t random_shuffle(uint64_t key, int64_t count, int64_t index);
