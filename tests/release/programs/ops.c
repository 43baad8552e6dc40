/* Calls every function of liborthic but those of optim.h. */
#include <stdio.h>
#include <stdlib.h>

#include "program.h"

static void contexts_and_views(void) {
    CHECK(strcmp(orthic_version(), "0.1.0") >= 0);
    orthic_context_options options = orthic_context_defaults();
    options.threads = 3, options.isa = "scalar";
    orthic_context *own;
    OK(orthic_context_create(PASSED(options, isa), &own, &error));
    CHECK(orthic_context_threads(own) == 3 && strcmp(orthic_context_isa(own), "scalar") == 0);
    orthic_context_destroy(own);
    options.isa = "abacus";
    orthic_error *cause = PASSED(error, message);
    CHECK(orthic_context_create(&options, &own, cause) == ORTHIC_INVALID);
    CHECK(cause->status == ORTHIC_INVALID && strstr(cause->message, "abacus"));

    float values[6];
    const orthic_tensor t = orthic_transposed(orthic_matrix(values, 2, 3));
    CHECK(t.data == values && t.dtype == ORTHIC_FLOAT32 && t.device == ORTHIC_CPU && t.rank == 2);
    CHECK(t.shape[0] == 3 && t.shape[1] == 2 && t.strides[0] == 1 && t.strides[1] == 3);
}

static void products(void) {
    const orthic_tensor b = orthic_transposed(*TENSOR(2, 4, 5)), *c = TENSOR(3, 3, 4),
                        *gram = TENSOR(0, 2, 3, 3), *out = TENSOR(0, 2, 3, 3),
                        *x = TENSOR(4, 2, 3, 5);
    OK(orthic_matmul(context, 2, TENSOR(1, 3, 5), &b, 0.5, c, &error));
    expect_tensor("matmul", c);
    OK(orthic_gram(context, x, gram, &error));
    expect_tensor("gram", gram);
    OK(orthic_symmetric_quadratic(context, 0.25, gram, -2, out, &error));
    expect_tensor("symmetric_quadratic", out);
    OK(orthic_orthonormalize_rows(context, x, x, &error));
    expect_tensor("orthonormalize_rows", x);
}

static void newton_schulz(void) {
    static const double own[][3] = {{1.5, -0.5, 0}, {1.875, -1.25, 0.375}};
    const orthic_tensor *x = TENSOR(5, 3, 7), *out = TENSOR(0, 3, 7);
    OK(orthic_newton_schulz(context, x, out, NULL, &error));
    expect_tensor("newton_schulz", out);
    for (int i = 0; i < 4; i++) {
        orthic_newton_schulz_options options = orthic_newton_schulz_defaults();
        options.table = (orthic_coefficient_table)i, options.form = (orthic_iteration_form)i;
        options.epsilon = i;
        if (options.table == ORTHIC_OWN_TABLE)
            options.steps = 2, options.coefficients = own, options.is_normalized = true;
        OK(orthic_newton_schulz(context, x, out, PASSED(options, allows_bfloat16), &error));
        char name[32];
        snprintf(name, sizeof name, "newton_schulz table %d", i);
        expect_tensor(name, out);
    }
}

static void norms(void) {
    const orthic_tensor *x = TENSOR(6, 2, 3, 2), *weight = TENSOR(7, 3), *bias = TENSOR(8, 3),
                        *dy = TENSOR(9, 2, 3, 2), *out = TENSOR(0, 2, 3, 2),
                        *dweight = TENSOR(0, 3), *dbias = TENSOR(0, 3);
    orthic_norm_options given = orthic_norm_defaults();
    given.epsilon = 0.1, given.axis = 1, given.residual = TENSOR(10, 2, 3, 2);
    given.sum = TENSOR(0, 2, 3, 2), given.dsum = TENSOR(11, 2, 3, 2);
    given.mean = TENSOR(0, 2, 2), given.deviation = TENSOR(0, 2, 2);
    const orthic_norm_options *options = fenced(&given, sizeof given, sizeof given);
    OK(orthic_layer_norm(context, x, weight, bias, out, options, &error));
    expect_tensor("layer_norm", out), expect_tensor("layer_norm sum", given.sum);
    expect_tensor("layer_norm mean", given.mean);
    expect_tensor("layer_norm deviation", given.deviation);
    OK(orthic_layer_norm_backward(context, x, weight, dy, out, dweight, dbias, options, &error));
    expect_tensor("layer_norm dx", out), expect_tensor("layer_norm dweight", dweight);
    expect_tensor("layer_norm dbias", dbias);
    OK(orthic_rms_norm(context, x, weight, bias, out, options, &error));
    expect_tensor("rms_norm", out);
    OK(orthic_rms_norm_backward(context, x, weight, dy, out, dweight, dbias, options, &error));
    expect_tensor("rms_norm dx", out), expect_tensor("rms_norm dweight", dweight);
    given = orthic_norm_defaults();
    given.axis = -2, given.axis_count = 2;
    OK(orthic_layer_norm(context, x, NULL, NULL, out, &given, &error));
    expect_tensor("layer_norm of two axes", out);
}

/* The norm of -3 and 3 is -1 and 1, which each dtype spells in its own way. */
static void dtypes(void) {
    uint16_t bfloat[] = {0xc040, 0x4040}, half[] = {0xc200, 0x4200};
    double wide[] = {-3, 3};
    const orthic_tensor all[] = {orthic_dense(bfloat, ORTHIC_BFLOAT16, 1, (int64_t[]){2}),
                                 orthic_dense(half, ORTHIC_FLOAT16, 1, (int64_t[]){2}),
                                 orthic_dense(wide, ORTHIC_FLOAT64, 1, (int64_t[]){2})};
    for (int i = 0; i < 3; i++)
        OK(orthic_layer_norm(context, &all[i], NULL, NULL, &all[i], NULL, &error));
    CHECK(bfloat[1] == 0x3f80 && half[1] == 0x3c00 && wide[1] > 0.9999 && wide[1] < 1);
}

static void segments(void) {
    const int64_t lengths[] = {3, 0, 2};
    const orthic_tensor *a = TENSOR(12, 5, 2), *b = TENSOR(13, 3, 2, 3), *c = TENSOR(0, 5, 3),
                        *da = TENSOR(0, 5, 2), *db = TENSOR(1, 3, 2, 3), *dbias = TENSOR(0, 3);
    orthic_segment_options options = orthic_segment_defaults();
    options.strategy = ORTHIC_SEGMENTS_GROUPED;
    OK(orthic_segment_matmul(context, lengths, 3, a, b, TENSOR(14, 3, 3), c,
                             PASSED(options, strategy), &error));
    expect_tensor("segment_matmul", c);
    options.strategy = ORTHIC_SEGMENTS_ONE_BY_ONE;
    OK(orthic_segment_matmul_backward(context, lengths, 3, a, b, c, da, db, dbias,
                                      PASSED(options, strategy), &error));
    expect_tensor("segment da", da), expect_tensor("segment db", db);
    expect_tensor("segment dbias", dbias);
}

static void float8(void) {
    uint8_t bytes[2][12];
    const orthic_tensor *x = TENSOR(15, 3, 4), *y = TENSOR(16, 4, 3), *x_scales = TENSOR(0, 3, 1),
                        *y_scale = TENSOR(0, 1, 1), *c = TENSOR(0, 3, 3),
                        a = orthic_dense(bytes[0], ORTHIC_FLOAT8_E4M3, 2, x->shape),
                        b = orthic_dense(bytes[1], ORTHIC_FLOAT8_E5M2, 2, y->shape);
    OK(orthic_float8_scales(context, x, a.dtype, false, x_scales, &error));
    OK(orthic_float8_scales(context, y, b.dtype, true, y_scale, &error));
    expect_tensor("float8_scales", x_scales), expect_tensor("float8_scales of two", y_scale);
    OK(orthic_float8_encode(context, x, x_scales, &a, &error));
    OK(orthic_float8_encode(context, y, y_scale, &b, &error));
    expect_number("float8_encode e4m3", bytes[0][5]);
    expect_number("float8_encode e5m2", bytes[1][5]);
    OK(orthic_float8_decode(context, &a, x_scales, x, &error));
    expect_tensor("float8_decode", x);
    OK(orthic_float8_matmul(context, &a, x_scales, &b, y_scale, c, &error));
    expect_tensor("float8_matmul", c);
}

static void schedules(void) {
    const orthic_tensor *rates = TENSOR(0, 12);
    for (int i = 0; i < 7; i++) {
        orthic_schedule s = orthic_schedule_defaults((orthic_schedule_kind)(i < 4 ? i : 4));
        s.decay_type = (orthic_decay_type)(i < 4 ? 0 : i - 4);
        s.t_warmup = 2, s.t_max = 11, s.t_scale = 3, s.t_cooldown = 4;
        s.alpha_i = 0.9, s.alpha_f = 0.1, s.alpha_f_decay = 0.3;
        for (int step = 0; step < 12; step++) {
            double rate;
            OK(orthic_schedule_multiplier(PASSED(s, alpha_f_decay), step, &rate, &error));
            ((float *)rates->data)[step] = (float)rate;
        }
        char name[32];
        snprintf(name, sizeof name, "schedule %d", i);
        expect_tensor(name, rates);
    }
}

/* The stand-in for NVIDIA's libraries has GPUs, but not a hundred. */
static void cuda(void) {
#ifndef RECORDING
    setenv("ORTHIC_CUDA_DRIVER", STAND_IN_PATH, 1), setenv("ORTHIC_CUBLAS", STAND_IN_PATH, 1);
    OK(orthic_cuda_set_stream(context, 0, NULL, &error));
    OK(orthic_cuda_check(context, 0, ORTHIC_BFLOAT16, &error));
    CHECK(orthic_cuda_check(context, 99, ORTHIC_FLOAT32, &error) != ORTHIC_OK);
#endif
}

void run(void) {
    contexts_and_views(), products(), newton_schulz(), norms(), dtypes();
    segments(), float8(), schedules(), cuda();
}
