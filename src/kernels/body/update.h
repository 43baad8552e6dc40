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

/* Lion has no variance. */
typedef struct {
    float *w, *m, *v;
    const float *g;
} elementwise_arrays;

ALWAYS_INLINE void adamw_vector(elementwise_arrays a, const elementwise_constants *c,
                                float root_rest, int64_t i, int64_t left) {
    vf gradient = vf_mul(vf_load_upto(a.g + i, left), vf_splat(c->gradient_scale));
    gradient =
        vf_max(vf_splat(-0x1p63f), vf_min(vf_splat(0x1p63f), gradient)); /* its square fits */
    const vf mean = vf_fma(vf_load_upto(a.m + i, left), vf_splat(c->beta1),
                           vf_mul(gradient, vf_splat(c->rest1))),
             newest = vf_mul(gradient, vf_splat(root_rest)),
             variance =
                 vf_fma(newest, newest, vf_mul(vf_load_upto(a.v + i, left), vf_splat(c->beta2)));
    vf_store_upto(a.m + i, mean, left);
    vf_store_upto(a.v + i, variance, left);
    const vf bound =
                 vf_max(vf_magnitude(newest), vf_mul(vf_magnitude(mean), vf_splat(c->mean_bound))),
             root = vf_max(vf_sqrt(variance),
                           vf_if_less(variance, vf_splat(c->least_variance), bound, vf_zero())),
             size = vf_add(root, vf_splat(c->epsilon)),
             update = vf_if_less(vf_zero(), size, vf_div(mean, size), vf_zero()),
             weight = decayed(vf_load_upto(a.w + i, left), mean, c->decay, c->cautious);
    vf_store_upto(a.w + i, vf_fma(update, vf_splat(-c->step_size), weight), left);
}

ALWAYS_INLINE void lion_vector(elementwise_arrays a, const elementwise_constants *c, int64_t i,
                               int64_t left) {
    const vf gradient = vf_mul(vf_load_upto(a.g + i, left), vf_splat(c->gradient_scale)),
             mean = vf_load_upto(a.m + i, left),
             blend = vf_fma(mean, vf_splat(c->beta1), vf_mul(gradient, vf_splat(c->rest1))),
             sign = vf_if_less(vf_zero(), blend, vf_splat(1),
                               vf_if_less(blend, vf_zero(), vf_splat(-1), vf_zero()));
    vf_store_upto(a.m + i, vf_fma(mean, vf_splat(c->beta2), vf_mul(gradient, vf_splat(c->rest2))),
                  left);
    const vf weight = decayed(vf_load_upto(a.w + i, left), sign, c->decay, c->cautious);
    vf_store_upto(a.w + i, vf_fma(sign, vf_splat(-c->step_size), weight), left);
}

/* A cache line at a time, with no test for the end inside a line. */
ALWAYS_INLINE void update_elements(bool is_adamw, elementwise_arrays a, int64_t count,
                                   elementwise_constants c) {
    enum { AHEAD = 512 }; /* bytes */
    const float root_rest = sqrtf(c.rest2);
    int64_t i = 0;
    for (; i + LINE_FLOATS <= count; i += LINE_FLOATS) {
        prefetch_past(a.w + i, AHEAD), prefetch_past(a.g + i, AHEAD), prefetch_past(a.m + i, AHEAD);
        if (is_adamw)
            prefetch_past(a.v + i, AHEAD);
        UNROLL
        for (int64_t j = 0; j < LINE_FLOATS; j += VF_LANES)
            is_adamw ? adamw_vector(a, &c, root_rest, i + j, VF_LANES)
                     : lion_vector(a, &c, i + j, VF_LANES);
    }
    for (; i < count; i += VF_LANES)
        is_adamw ? adamw_vector(a, &c, root_rest, i, count - i) : lion_vector(a, &c, i, count - i);
}

static void adamw(float *w, const float *g, float *m, float *v, int64_t count,
                  const elementwise_constants *constants) {
    update_elements(true, (elementwise_arrays){.w = w, .m = m, .v = v, .g = g}, count, *constants);
}

static void lion(float *w, const float *g, float *m, int64_t count,
                 const elementwise_constants *constants) {
    update_elements(false, (elementwise_arrays){.w = w, .m = m, .g = g}, count, *constants);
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
