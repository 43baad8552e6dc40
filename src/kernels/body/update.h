/* The elementwise parts of the optimizers. */
#pragma once

#include <float.h>

static void momentum(float *m, const float *g, float *out, int64_t count, float mu, float scale,
                     bool nesterov) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        int64_t left = count - i;
        vf gradient = vf_mul(vf_load_upto(g + i, left), vf_splat(scale));
        vf moved = vf_fma(vf_load_upto(m + i, left), vf_splat(mu), gradient);
        vf_store_upto(m + i, moved, left);
        vf_store_upto(out + i, nesterov ? vf_fma(moved, vf_splat(mu), gradient) : moved, left);
    }
}

/* Cautious decay spares the weights that the update pushes away from zero. */
static inline vf decayed(vf w, vf direction, float decay, bool cautious) {
    vf shrunk = vf_mul(w, vf_splat(decay));
    return cautious ? vf_if_less(vf_mul(w, direction), vf_zero(), w, shrunk) : shrunk;
}

static void descend(float *w, const float *u, int64_t count, float decay, float step,
                    bool cautious) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        int64_t left = count - i;
        vf update = vf_load_upto(u + i, left);
        vf weight = decayed(vf_load_upto(w + i, left), update, decay, cautious);
        vf_store_upto(w + i, vf_fma(update, vf_splat(-step), weight), left);
    }
}

static void adamw(float *w, const float *g, float *m, float *v, int64_t count,
                  const adamw_constants *constants) {
    const adamw_constants c = *constants;
    for (int64_t i = 0; i < count; i += VF_LANES) {
        int64_t left = count - i;
        vf gradient = vf_mul(vf_load_upto(g + i, left), vf_splat(c.gradient_scale));
        vf mean = vf_fma(vf_load_upto(m + i, left), vf_splat(c.beta1),
                         vf_mul(gradient, vf_splat(1 - c.beta1)));
        vf square = vf_mul(vf_mul(gradient, vf_splat(1 - c.beta2)), gradient);
        vf variance = vf_fma(vf_load_upto(v + i, left), vf_splat(c.beta2), square);
        variance = vf_min(variance, vf_splat(FLT_MAX)); /* infinity would never decay */
        vf_store_upto(m + i, mean, left);
        vf_store_upto(v + i, variance, left);
        vf size = vf_fma(vf_sqrt(variance), vf_splat(c.correction), vf_splat(c.epsilon));
        vf update = vf_if_less(vf_zero(), size, vf_div(mean, size), vf_zero());
        vf weight = decayed(vf_load_upto(w + i, left), mean, c.decay, c.cautious);
        vf_store_upto(w + i, vf_fma(update, vf_splat(-c.step_size), weight), left);
    }
}
