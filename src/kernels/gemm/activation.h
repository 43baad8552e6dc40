/* Activations and their slopes. GELU is the tanh form, written as x * sigmoid(u): that stays
 * finite where tanh's exponentials would not. */
#pragma once

#define GELU_LINEAR 1.59576912f /* 2 sqrt(2 / pi) */
#define GELU_CUBIC (GELU_LINEAR * 0.044715f)

/* The sigmoid's argument u(x), and x u'(x). Past +-30 GELU's sigmoid is 0 or 1 in any case. */
static inline vf gate_argument(activation_kind kind, vf x, vf *x_slope) {
    if (kind == ACTIVATION_SILU)
        return *x_slope = x;
    x = vf_min(vf_splat(30), vf_max(vf_splat(-30), x));
    vf square = vf_mul(x, x);
    *x_slope = vf_mul(x, vf_fma(square, vf_splat(3 * GELU_CUBIC), vf_splat(GELU_LINEAR)));
    return vf_mul(x, vf_fma(square, vf_splat(GELU_CUBIC), vf_splat(GELU_LINEAR)));
}

static inline vf gated_slope(vf gate, vf x_slope) {
    return vf_fma(vf_mul(gate, vf_sub(vf_splat(1), gate)), x_slope, gate);
}

/* Returns the value, and gives the slope. */
ALWAYS_INLINE vf vf_activated(activation_kind kind, vf x, vf *slope) {
    if (kind == ACTIVATION_RELU2) {
        *slope = vf_max(vf_zero(), vf_add(x, x));
        return vf_relu2(x);
    }
    vf x_slope, gate = vf_sigmoid(gate_argument(kind, x, &x_slope));
    *slope = gated_slope(gate, x_slope);
    return vf_mul(x, gate);
}
