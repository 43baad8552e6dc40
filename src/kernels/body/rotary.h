/* Rotary position embedding. The gradient is the rotation in the other direction. */
#pragma once

static void rotate(float *x, int64_t heads, int64_t half, const float *cos, const float *sin,
                   float direction) {
    for (int64_t j = 0; j < half; j += VF_LANES) {
        int64_t left = half - j;
        vf cosine = vf_load_upto(cos + j, left);
        vf sine = vf_mul(vf_load_upto(sin + j, left), vf_splat(direction));
        for (int64_t head = 0; head < heads; head++) {
            float *first = x + 2 * half * head + j, *second = first + half;
            vf a = vf_load_upto(first, left), b = vf_load_upto(second, left);
            vf_store_upto(first, vf_fma(a, cosine, vf_mul(b, sine)), left);
            vf_store_upto(second, vf_sub(vf_mul(b, cosine), vf_mul(a, sine)), left);
        }
    }
}
