/* The register tile of float64. */
#pragma once

enum { DOUBLE_VECTORS = 2 };
_Static_assert(DOUBLE_COLS % (DOUBLE_VECTORS * VD_LANES) == 0, "tiles must fill a padded row");

ALWAYS_INLINE void double_tile(const double *a, int64_t k, const double *b, double *c, int64_t n) {
    vd sums[TILE_ROWS * DOUBLE_VECTORS];
    UNROLL
    for (int64_t i = 0; i < TILE_ROWS * (int64_t)DOUBLE_VECTORS; i++)
        sums[i] = vd_load(c + i / DOUBLE_VECTORS * n + i % DOUBLE_VECTORS * VD_LANES);
    for (int64_t p = 0; p < k; p++) {
        UNROLL
        for (int64_t i = 0; i < TILE_ROWS * (int64_t)DOUBLE_VECTORS; i++)
            sums[i] = vd_fma(vd_splat(a[i / DOUBLE_VECTORS * k + p]),
                             vd_load(b + p * n + i % DOUBLE_VECTORS * VD_LANES), sums[i]);
    }
    UNROLL
    for (int64_t i = 0; i < TILE_ROWS * (int64_t)DOUBLE_VECTORS; i++)
        vd_store(c + i / DOUBLE_VECTORS * n + i % DOUBLE_VECTORS * VD_LANES, sums[i]);
}

static void multiply_doubles(int64_t m, int64_t n, int64_t k, const double *a, const double *b,
                             double *c) {
    for (int64_t row = 0; row < m; row += TILE_ROWS)
        for (int64_t col = 0; col < n; col += DOUBLE_VECTORS * (int64_t)VD_LANES)
            double_tile(a + row * k, k, b + col, c + row * n + col, n);
}
