/* AMX's tile registers, which SIMDe lacks: always whole, and only the products that Orthic uses. */
#pragma once

#include <stdlib.h>

static _Thread_local struct {
    int is_configured;
    float words[8][16][16];
} emulated_tiles;

/* The processor faults likewise. */
static inline float (*emulated_tile(int tile))[16] {
    if (!emulated_tiles.is_configured)
        abort();
    return emulated_tiles.words[tile];
}

static inline void emulated_tile_load(int tile, const void *from, int64_t stride) {
    for (int i = 0; i < 16; i++)
        memcpy(emulated_tile(tile)[i], (const char *)from + i * stride, 64);
}

static inline void emulated_tile_store(int tile, void *to, int64_t stride) {
    for (int i = 0; i < 16; i++)
        memcpy((char *)to + i * stride, emulated_tile(tile)[i], 64);
}

static inline void emulated_tile_product(int c, int a, int b) {
    for (int i = 0; i < 16; i++) {
        simde__m512 sums = simde_mm512_loadu_ps(emulated_tile(c)[i]);
        for (int k = 0; k < 16; k++)
            sums = emulated_dot_bfloat16(sums, simde_mm512_set1_ps(emulated_tile(a)[i][k]),
                                         simde_mm512_loadu_ps(emulated_tile(b)[k]));
        simde_mm512_storeu_ps(emulated_tile(c)[i], sums);
    }
}

static inline void emulated_tile_byte_product(int c, int a, int b) {
    for (int i = 0; i < 16; i++) {
        simde__m512i sums = simde_mm512_loadu_si512(emulated_tile(c)[i]);
        for (int k = 0; k < 16; k++)
            sums = emulated_dot_bytes(
                sums, simde_mm512_castps_si512(simde_mm512_set1_ps(emulated_tile(a)[i][k])), 0,
                simde_mm512_loadu_si512(emulated_tile(b)[k]));
        simde_mm512_storeu_si512(emulated_tile(c)[i], sums);
    }
}

#undef _tile_dpbssd
#undef _tile_zero
#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#undef _tile_dpbf16ps
#define _tile_loadconfig(config) (emulated_tiles.is_configured = *(const char *)(config))
#define _tile_release() (emulated_tiles.is_configured = 0)
#define _tile_zero(tile) memset(emulated_tile(tile), 0, sizeof emulated_tiles.words[0])
#define _tile_loadd emulated_tile_load
#define _tile_stream_loadd emulated_tile_load
#define _tile_stored emulated_tile_store
#define _tile_dpbf16ps emulated_tile_product
#define _tile_dpbssd emulated_tile_byte_product
