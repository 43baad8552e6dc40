#include "base/dtypes/rounding.h"

#include "base/dtypes/half.h"
#include "base/random.h"
#include "base/sizes.h"

enum { PIECE = 1024, DRAWS_PER_WORD = 4, INFINITE_BITS = 0x7f800000 };

/* Adds a random fraction of the last kept digit, and cuts off the `dropped` bits below it. */
static inline uint32_t cut_with_noise(uint32_t bits, uint32_t draw, int dropped, int32_t largest) {
    const int32_t magnitude = (int32_t)(bits & 0x7fffffff);
    const int32_t cut =
        (int32_t)(((uint32_t)magnitude + (draw >> (16 - dropped))) >> dropped << dropped);
    return magnitude >= INFINITE_BITS
               ? bits
               : (bits & 0x80000000) | (uint32_t)(cut < largest ? cut : largest);
}

/* Below 2^-14 float16 has the spacing of the numbers just above, so those are rounded instead. */
static inline float round_to_float16(float value, uint32_t draw) {
    const uint32_t bits = float_bits(value);
    const float shift =
        (bits & 0x7fffffff) < 0x38800000 ? bits_float((bits & 0x80000000) | 0x38800000) : 0;
    return bits_float(cut_with_noise(float_bits(value + shift), draw, 13, 0x477fe000)) - shift;
}

void round_stochastically(orthic_dtype dtype, uint64_t key, int64_t first, int64_t count,
                          float *values) {
    uint16_t draws[PIECE + DRAWS_PER_WORD];
    for (int64_t done = 0; done < count; done += PIECE) {
        const int64_t length = min_i64(PIECE, count - done), skip = (first + done) % DRAWS_PER_WORD;
        for (int64_t i = 0; i < skip + length; i += DRAWS_PER_WORD)
            memcpy(draws + i,
                   &(uint64_t){random_bits(key, (uint64_t)(first + done + i) / DRAWS_PER_WORD)},
                   sizeof(uint64_t));
        float *piece = values + done;
        if (dtype == ORTHIC_BFLOAT16)
            for (int64_t i = 0; i < length; i++)
                piece[i] = bits_float(
                    cut_with_noise(float_bits(piece[i]), draws[skip + i], 16, 0x7f7f0000));
        else
            for (int64_t i = 0; i < length; i++)
                piece[i] = round_to_float16(piece[i], draws[skip + i]);
    }
}
