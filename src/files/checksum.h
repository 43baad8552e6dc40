/* A 64-bit checksum against accidents, not against attackers. Stored runs depend on its values. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"

enum { CHECKSUM_LANES = 4, CHECKSUM_BLOCK = CHECKSUM_LANES * sizeof(uint64_t) };

/* For bytes that come in pieces. All but the last must be whole blocks. */
typedef struct {
    uint64_t lanes[CHECKSUM_LANES];
    int64_t count;
} checksum_state;

static inline checksum_state checksum_begin(void) {
    return (checksum_state){.lanes = {1, 2, 3, 4}};
}

/* Each round is a bijection of its word, so a change within one word always shows. */
static inline checksum_state checksum_add(checksum_state state, const void *bytes, int64_t count) {
    for (int64_t at = 0; at < count; at += CHECKSUM_BLOCK) {
        uint64_t words[CHECKSUM_LANES] = {0};
        if (count - at >= CHECKSUM_BLOCK)
            memcpy(words, (const char *)bytes + at, CHECKSUM_BLOCK);
        else
            memcpy(words, (const char *)bytes + at, (size_t)(count - at));
        for (int i = 0; i < CHECKSUM_LANES; i++) {
            const uint64_t product = (state.lanes[i] ^ words[i]) * 0x9e3779b97f4a7c15u;
            state.lanes[i] = product ^ product >> 32;
        }
    }
    state.count += count;
    return state;
}

static inline uint64_t checksum_end(uint64_t seed, checksum_state state) {
    uint64_t sum = random_bits(seed, (uint64_t)state.count);
    for (int i = 0; i < CHECKSUM_LANES; i++)
        sum = random_mix(sum ^ state.lanes[i]);
    return sum;
}

/* Pass the result as `seed` to go on over more bytes. */
static inline uint64_t checksum(uint64_t seed, const void *bytes, int64_t count) {
    return checksum_end(seed, checksum_add(checksum_begin(), bytes, count));
}

static inline short_text checksum_text(uint64_t sum) {
    short_text result;
    snprintf(result.text, sizeof result.text, "%016" PRIx64, sum);
    return result;
}
