/* A 64-bit checksum against accidents, not against attackers. Stored runs depend on its values. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"

/* Pass the result as `seed` to go on over more bytes. Each round is a bijection of its word, so a
 * change within one word always shows. */
static inline uint64_t checksum(uint64_t seed, const void *bytes, int64_t count) {
    enum { LANES = 4, BLOCK = LANES * sizeof(uint64_t) };
    uint64_t lanes[LANES] = {1, 2, 3, 4};
    for (int64_t at = 0; at < count; at += BLOCK) {
        uint64_t words[LANES] = {0};
        if (count - at >= BLOCK)
            memcpy(words, (const char *)bytes + at, BLOCK);
        else
            memcpy(words, (const char *)bytes + at, (size_t)(count - at));
        for (int i = 0; i < LANES; i++) {
            const uint64_t product = (lanes[i] ^ words[i]) * 0x9e3779b97f4a7c15u;
            lanes[i] = product ^ product >> 32;
        }
    }
    uint64_t sum = random_bits(seed, (uint64_t)count);
    for (int i = 0; i < LANES; i++)
        sum = random_mix(sum ^ lanes[i]);
    return sum;
}

static inline short_text checksum_text(uint64_t sum) {
    short_text result;
    snprintf(result.text, sizeof result.text, "%016" PRIx64, sum);
    return result;
}
