#include "base/random.h"

#include <math.h>

/* Box and Muller's transform: draws 2p and 2p + 1 share one radius and one angle. */
void random_normal(uint64_t key, int64_t first, int64_t count, float deviation, float *out) {
    for (int64_t pair = first / 2; 2 * pair < first + count; pair++) {
        uint64_t bits = random_bits(key, (uint64_t)pair);
        float uniform = (float)((bits >> 40) + 1) * 0x1p-24f;
        float radius = deviation * sqrtf(-2 * logf(uniform));
        float angle = (float)(bits & 0xffffff) * (6.28318531f * 0x1p-24f);
        float cosine = cosf(angle), sine = sinf(angle);
        int64_t at = 2 * pair - first;
        if (at >= 0)
            out[at] = radius * cosine;
        if (at + 1 < count)
            out[at + 1] = radius * sine;
    }
}

/* A Feistel network permutes the next power of four; walking its cycle returns into the range. */
int64_t random_shuffle(uint64_t key, int64_t count, int64_t index) {
    enum { ROUNDS = 6 };
    int half_bits = 1;
    while (half_bits < 32 && ((uint64_t)1 << (2 * half_bits)) < (uint64_t)count)
        half_bits++;
    uint64_t mask = ((uint64_t)1 << half_bits) - 1, value = (uint64_t)index;
    do {
        uint64_t left = value >> half_bits, right = value & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (random_bits(key, right * ROUNDS + round) & mask);
            left = right;
            right = mixed;
        }
        value = left << half_bits | right;
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}
