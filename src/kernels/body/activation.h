/* Activations and their slopes. GELU is the tanh form, written as x * sigmoid(u): that stays
 * finite where tanh's exponentials would not. */
#pragma once

#define GELU_LINEAR 1.59576912f /* 2 sqrt(2 / pi) */
#define GELU_CUBIC (GELU_LINEAR * 0.044715f)

static inline vf vf_relu2(vf x) {
    vf relu = vf_max(vf_zero(), x);
    return vf_mul(relu, relu);
}

/* The sigmoid's argument u(x), and x u'(x). Past +-30 GELU's sigmoid is 0 or 1 in any case. */
static inline vf gate_argument(activation_kind kind, vf x, vf *x_slope) {
    if (kind == ACTIVATION_SILU)
        return *x_slope = x;
    x = vf_min(vf_splat(30), vf_max(vf_splat(-30), x));
    vf square = vf_mul(x, x);
    *x_slope = vf_mul(x, vf_fma(square, vf_splat(3 * GELU_CUBIC), vf_splat(GELU_LINEAR)));
    return vf_mul(x, vf_fma(square, vf_splat(GELU_CUBIC), vf_splat(GELU_LINEAR)));
}

static void activate(activation_kind kind, const float *x, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        vf value = vf_load_upto(x + i, count - i), unused;
        if (kind == ACTIVATION_RELU2)
            value = vf_relu2(value);
        else
            value = vf_mul(value, vf_sigmoid(gate_argument(kind, value, &unused)));
        vf_store_upto(y + i, value, count - i);
    }
}

static void activate_gradient(activation_kind kind, const float *x, const float *dy, float *dx,
                              int64_t count) {
    for (int64_t i = 0; i < count; i += VF_LANES) {
        vf value = vf_load_upto(x + i, count - i), slope;
        if (kind == ACTIVATION_RELU2) {
            slope = vf_max(vf_zero(), vf_add(value, value));
        } else {
            vf x_slope, gate = vf_sigmoid(gate_argument(kind, value, &x_slope));
            slope = vf_fma(vf_mul(gate, vf_sub(vf_splat(1), gate)), x_slope, gate);
        }
        vf_store_upto(dx + i, vf_mul(slope, vf_load_upto(dy + i, count - i)), count - i);
    }
}
