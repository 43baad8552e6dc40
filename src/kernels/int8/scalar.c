/* For any processor without instructions for bytes. It is slower than float32. */
#include "simd/portable.h"

#include "kernels/microkernel.h"
#include "simd/derived.h"

#define TILE_VECTORS 1

/* A product of two bytes fits 16 bits, so even and odd bytes take one multiplication each. */
static inline vf accumulate_step(vf a, vf b, vf sums) {
    typedef int16_t shorts __attribute__((vector_size(sizeof(vf))));
    typedef uint16_t unsigned_shorts __attribute__((vector_size(sizeof(vf))));
    const shorts even = ((shorts)((vu)a << 8) >> 8) * ((shorts)((vu)b << 8) >> 8),
                 odd = ((shorts)a >> 8) * ((shorts)b >> 8);
    /* At most 2 * 127^2. Only a row that is not finite has other bytes, and may wrap. */
    const vu pairs = (vu)((unsigned_shorts)even + (unsigned_shorts)odd);
    return (vf)((vu)sums + (vu)((vi)(pairs << 16) >> 16) + (vu)((vi)pairs >> 16));
}

#include "kernels/int8/long_sums.h"

const microkernel int8_scalar = {BYTE_PACKING, PACKED_TILE, .pack_b = pack_b_bytes,
                                 .instructions = "plain C", .speedup = 0.5};
