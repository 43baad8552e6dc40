/* The elementwise parts of the optimizers. */
#pragma once

#include <math.h>

#include "kernels/body/vector.h"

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

static inline void fetch_ahead(int64_t i, const float *w, const float *g, const float *m,
                               const float *v) {
    if (i % LINE_FLOATS != 0)
        return;
    prefetch_past(w + i, 512), prefetch_past(g + i, 512), prefetch_past(m + i, 512),
        prefetch_past(v + i, 512);
}

static void adamw(float *w, const float *g, float *m, float *v, int64_t count,
                  const elementwise_constants *constants) {
    const elementwise_constants c = *constants;
    const vf limit = vf_splat(0x1p63f), root_rest = vf_splat(sqrtf(c.rest2));
    for (int64_t i = 0; i < count; i += VF_LANES) {
        int64_t left = count - i;
        fetch_ahead(i, w, g, m, v);
        vf gradient = vf_mul(vf_load_upto(g + i, left), vf_splat(c.gradient_scale));
        gradient = vf_max(vf_sub(vf_zero(), limit), vf_min(limit, gradient)); /* its square fits */
        vf mean = vf_fma(vf_load_upto(m + i, left), vf_splat(c.beta1),
                         vf_mul(gradient, vf_splat(c.rest1)));
        vf newest = vf_mul(gradient, root_rest);
        vf variance = vf_fma(newest, newest, vf_mul(vf_load_upto(v + i, left), vf_splat(c.beta2)));
        vf_store_upto(m + i, mean, left);
        vf_store_upto(v + i, variance, left);
        vf bound = vf_max(vf_abs(newest), vf_mul(vf_abs(mean), vf_splat(c.mean_bound)));
        vf root = vf_max(vf_sqrt(variance),
                         vf_if_less(variance, vf_splat(c.least_variance), bound, vf_zero()));
        vf size = vf_add(root, vf_splat(c.epsilon));
        vf update = vf_if_less(vf_zero(), size, vf_div(mean, size), vf_zero());
        vf weight = decayed(vf_load_upto(w + i, left), mean, c.decay, c.cautious);
        vf_store_upto(w + i, vf_fma(update, vf_splat(-c.step_size), weight), left);
    }
}

static void lion(float *w, const float *g, float *m, int64_t count,
                 const elementwise_constants *constants) {
    const elementwise_constants c = *constants;
    for (int64_t i = 0; i < count; i += VF_LANES) {
        int64_t left = count - i;
        fetch_ahead(i, w, g, m, m);
        vf gradient = vf_mul(vf_load_upto(g + i, left), vf_splat(c.gradient_scale)),
           mean = vf_load_upto(m + i, left);
        vf blend = vf_fma(mean, vf_splat(c.beta1), vf_mul(gradient, vf_splat(c.rest1)));
        vf sign = vf_if_less(vf_zero(), blend, vf_splat(1),
                             vf_if_less(blend, vf_zero(), vf_splat(-1), vf_zero()));
        vf_store_upto(m + i, vf_fma(mean, vf_splat(c.beta2), vf_mul(gradient, vf_splat(c.rest2))),
                      left);
        vf weight = decayed(vf_load_upto(w + i, left), sign, c.decay, c.cautious);
        vf_store_upto(w + i, vf_fma(sign, vf_splat(-c.step_size), weight), left);
    }
}

static float accumulate(float *m, const float *g, int64_t count, float scale, float *sums) {
    vf total = vf_zero();
    for (int64_t i = 0; i < count; i += VF_LANES) {
        int64_t left = count - i;
        vf moved = vf_fma(vf_load_upto(g + i, left), vf_splat(scale), vf_load_upto(m + i, left));
        vf_store_upto(m + i, moved, left);
        total = vf_add(total, vf_abs(moved));
        if (sums)
            vf_store_upto(sums + i, vf_add(vf_load_upto(sums + i, left), vf_abs(moved)), left);
    }
    return vf_sum_lanes(total);
}
