/* The most multiply-adds that a core can do. */
#pragma once

static double fma_loop(int64_t rounds, float *sink) {
    enum { CHAINS = VF_REGISTERS / 2 + VF_REGISTERS / 4 };
    vf chains[CHAINS], factor = vf_splat(*sink), total = vf_zero();
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++)
        chains[i] = vf_add(vf_lane_numbers(), vf_splat((float)i));
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            chains[i] = vf_fma(factor, factor, chains[i]);
    }
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++)
        total = vf_add(total, chains[i]);
    *sink = vf_sum_lanes(total);
    return 2.0 * CHAINS * VF_LANES * (double)rounds;
}
