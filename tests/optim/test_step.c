#include <math.h>

#include "support/parameters.h"
#include "support/reference.h"

typedef struct {
    double *weight, *momentum, *variance;
} reference_state;

static void reference_step(const orthic_parameter *p, double clip, reference_state s) {
    const orthic_optimizer_options *o = p->options;
    const int64_t rows = p->weight.shape[0], cols = p->weight.shape[1], count = rows * cols;
    const bool muon = o->algorithm == ORTHIC_MUON;
    double *direction = widened(p->grad.data, count), rate = o->lr, t = (double)p->step + 1;
    for (int64_t i = 0; i < count; i++) {
        const double g = direction[i] * clip * (muon ? 1 - o->dampening : 1);
        s.momentum[i] =
            muon ? o->mu * s.momentum[i] + g : o->beta1 * s.momentum[i] + (1 - o->beta1) * g;
        s.variance[i] = o->beta2 * s.variance[i] + (1 - o->beta2) * g * g;
        if (muon)
            direction[i] = o->nesterov ? o->mu * s.momentum[i] + g : s.momentum[i];
        else
            direction[i] = s.momentum[i] / (1 - pow(o->beta1, t)) /
                           (sqrt(s.variance[i] / (1 - pow(o->beta2, t))) + o->epsilon);
    }
    if (muon) {
        direction = reference_polar_express(direction, rows, cols, o->epsilon);
        const double least_ratio = o->adjust_lr == ORTHIC_ADJUST_ORIGINAL;
        rate *= o->adjust_lr == ORTHIC_ADJUST_RMS_NORM
                    ? 0.2 * sqrt((double)max_i64(rows, cols))
                    : sqrt(fmax(least_ratio, (double)rows / (double)cols));
    }
    for (int64_t i = 0; i < count; i++) {
        const bool decays = !o->cautious_wd || s.weight[i] * direction[i] >= 0;
        s.weight[i] -= decays * o->lr * o->weight_decay * s.weight[i] + rate * direction[i];
    }
}

static void check_steps(const orthic_optimizer_options *options, int64_t rows, int64_t cols,
                        double max_norm) {
    const int64_t count = rows * cols;
    orthic_parameter p = random_parameter(options, rows, cols);
    reference_state s = {widened(p.weight.data, count), zero_doubles(count), zero_doubles(count)};
    for (int i = 1; i <= 3; i++) {
        float *grad = p.grad.data = random_floats(count);
        double squares = 0, norm;
        for (int64_t j = 0; j < count; j++)
            squares += (double)grad[j] * grad[j];
        reference_step(&p, max_norm > 0 ? fmin(1, max_norm / sqrt(squares)) : 1, s);
        if (i == 2) {
            assert_ok(orthic_gradient_norm(context, &p, 1, &norm, &error));
            assert_ok(orthic_optimizer_step_with_norm(context, &p, 1, max_norm, norm, &error));
        } else {
            assert_ok(orthic_optimizer_step(context, &p, 1, max_norm, &norm, &error));
        }
        assert_near(norm, sqrt(squares), 1e-6 * norm);
        assert_int_equal(p.step, i);
        assert_close(p.momentum.data, s.momentum, count, 1e-6);
        assert_close(p.weight.data, s.weight, count, 3e-5);
    }
    release_arrays();
}

KERNEL_TEST(adamw_and_muon_match_float64) {
    for (int variant = 0; variant < 8; variant++) {
        orthic_optimizer_options o =
            orthic_optimizer_defaults(variant % 2 ? ORTHIC_MUON : ORTHIC_ADAMW);
        o.lr = 0.1, o.weight_decay = 0.5;
        o.nesterov = variant & 2, o.cautious_wd = variant >= 6;
        o.adjust_lr = variant & 4 ? ORTHIC_ADJUST_RMS_NORM : ORTHIC_ADJUST_SPECTRAL_NORM;
        if (variant == 3)
            o.adjust_lr = ORTHIC_ADJUST_ORIGINAL, o.dampening = o.mu;
        check_steps(&o, 7 + variant, 29, variant & 4 ? 2 : 0);
        check_steps(&o, 23, 3 + variant, 1000);
    }
    orthic_optimizer_options adamw = orthic_optimizer_defaults(ORTHIC_ADAMW);
    check_steps(&adamw, 301, 500, 0); /* several jobs */
}

KERNEL_TEST(a_mixed_list_has_the_bits_of_each_parameter_alone_on_one_thread) {
    /* The first is large enough for all threads to share it. */
    static const int64_t shapes[][2] = {{650, 170}, {20, 20}, {30, 600}, {0, 5},
                                        {5, 0},     {1, 7},   {7, 1}};
    const orthic_optimizer_options adamw = orthic_optimizer_defaults(ORTHIC_ADAMW);
    FOR_EACH_ALGORITHM (id) {
        orthic_optimizer_options o = orthic_optimizer_defaults(id);
        o.fraction = 0.6;
        orthic_parameter many[COUNT_OF(shapes)], alone[COUNT_OF(shapes)];
        for (int i = 0; i < COUNT_OF(shapes); i++) {
            many[i] = random_parameter(i == 1 ? &adamw : &o, shapes[i][0], shapes[i][1]);
            alone[i] = copied_parameter(&many[i]);
        }
        assert_ok(step(many, COUNT_OF(shapes)));
        for (int i = 0; i < COUNT_OF(shapes); i++) {
            const int64_t count = shapes[i][0] * shapes[i][1];
            assert_true(count == 0 ||
                        distance(many[i].weight.data, alone[i].weight.data, count) > 1e-3);
            assert_ok(orthic_optimizer_step(single, &alone[i], 1, 0, NULL, &error));
            assert_same_bits(many[i].weight.data, alone[i].weight.data, count);
        }
        release_arrays();
    }
}

KERNEL_TEST(overlapping_weights_are_updated_in_their_order) {
    /* The later ones are larger, and so would start first. */
    static const int64_t first_rows[] = {60, 0, 20, 0}, rows[] = {30, 50, 80, 100}, cols = 70;
    FOR_EACH_ALGORITHM (id) {
        orthic_optimizer_options o = orthic_optimizer_defaults(id);
        o.weight_decay = 9;
        float *shared = random_floats(100 * cols), *in_turn = copied_floats(shared, 100 * cols);
        orthic_parameter many[COUNT_OF(rows)];
        for (int i = 0; i < COUNT_OF(rows); i++) {
            many[i] = random_parameter(&o, rows[i], cols);
            orthic_parameter alone = copied_parameter(&many[i]);
            many[i].weight.data = shared + first_rows[i] * cols;
            alone.weight.data = in_turn + first_rows[i] * cols;
            assert_ok(step(&alone, 1));
        }
        assert_ok(step(many, COUNT_OF(rows)));
        assert_same_bits(shared, in_turn, 100 * cols);
        release_arrays();
    }
}

KERNEL_TEST(lion_matches_float64) {
    orthic_optimizer_options o = orthic_optimizer_defaults(ORTHIC_LION);
    o.lr = 0.1, o.weight_decay = 0.5, o.cautious_wd = true;
    orthic_parameter p = random_parameter(&o, 7, 13);
    p.momentum.data = random_floats(91);
    double *weight = widened(p.weight.data, 91), *momentum = widened(p.momentum.data, 91),
           *grad = widened(p.grad.data, 91);
    for (int i = 0; i < 91; i++) {
        const double sign = copysign(1, 0.9 * momentum[i] + 0.1 * grad[i]);
        momentum[i] = 0.95 * momentum[i] + 0.05 * grad[i];
        weight[i] -= (weight[i] * sign >= 0) * 0.05 * weight[i] + 0.1 * sign;
    }
    assert_ok(step(&p, 1));
    assert_close(p.weight.data, weight, 91, 1e-6);
    assert_close(p.momentum.data, momentum, 91, 1e-6);
}

KERNEL_TEST(dion2_moves_the_slices_with_the_largest_sums) {
    orthic_optimizer_options o = orthic_optimizer_defaults(ORTHIC_DION2);
    o.weight_decay = 0, o.fraction = 0.1;
    for (int tall = 0; tall < 2; tall++) {
        const int64_t rows = tall ? 560 : 19, cols = tall ? 530 : 45, slices = tall ? cols : rows;
        orthic_parameter p = random_parameter(&o, rows, cols);
        const float *before = values_of(&p.weight), *grad = p.grad.data, *after = p.weight.data;
        double *sums = zero_doubles(slices), *moves = zero_doubles(slices), least_moved = INFINITY,
               most_left = 0;
        assert_ok(step(&p, 1));
        for (int64_t i = 0; i < rows * cols; i++)
            sums[tall ? i % cols : i / cols] += fabsf(grad[i]),
                moves[tall ? i % cols : i / cols] += fabsf(after[i] - before[i]);
        int64_t moved = 0;
        for (int64_t i = 0; i < slices; i++)
            if (moves[i] > 0)
                least_moved = fmin(least_moved, sums[i]), moved++;
            else
                most_left = fmax(most_left, sums[i]);
        assert_true(moved == (tall ? 53 : 2) && least_moved > most_left);
    }
}

KERNEL_TEST(a_gradient_that_is_not_finite_changes_nothing) {
    const orthic_optimizer_options muon = orthic_optimizer_defaults(ORTHIC_MUON);
    for (int i = 0; i < 2; i++) {
        orthic_parameter p[] = {random_parameter(&muon, 5, 7), random_parameter(&muon, 5, 7)};
        const float *before = copied_floats(p[0].weight.data, 35);
        ((float *)p[1].grad.data)[34] = i ? NAN : -INFINITY;
        assert_fails(step(p, 2), ORTHIC_NOT_FINITE, "parameter 1");
        assert_same_bits(p[0].weight.data, before, 35);
        assert_same_bits(p[0].momentum.data, filled_floats(35, 0), 35);
        assert_int_equal(p[0].step, 0);
    }
}

TEST(a_parameter_without_a_gradient_is_skipped) {
    const orthic_optimizer_options adamw = orthic_optimizer_defaults(ORTHIC_ADAMW);
    orthic_parameter p[] = {random_parameter(&adamw, 2, 3), random_parameter(&adamw, 2, 3)};
    const float *before = copied_floats(p[0].weight.data, 6);
    p[0].grad = (orthic_tensor){0};
    assert_ok(step(p, 2));
    assert_same_bits(p[0].weight.data, before, 6);
    assert_true(p[0].step == 0 && p[1].step == 1);
}

TEST(wrong_arguments_are_named) {
    orthic_optimizer_options o = orthic_optimizer_defaults(ORTHIC_MUON);
    orthic_parameter p = random_parameter(&o, 2, 3);
    o.lr = -1;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "parameter 0: lr is -1");
    o.lr = 1, p.momentum = orthic_transposed(p.momentum);
    assert_fails(step(&p, 1), ORTHIC_INVALID, "momentum has shape [3, 2], but weight has [2, 3]");
    p.momentum = p.grad;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "momentum and grad overlap");
    p.struct_size += 8;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "struct_size");
}

TEST(a_given_norm_that_is_not_finite_changes_nothing) {
    const orthic_optimizer_options lion = orthic_optimizer_defaults(ORTHIC_LION);
    orthic_parameter p = random_parameter(&lion, 5, 7);
    const double *weight = widened(p.weight.data, 35), *momentum = widened(p.momentum.data, 35);
    assert_fails(orthic_optimizer_step_with_norm(context, &p, 1, 0, NAN, &error), ORTHIC_NOT_FINITE,
                 "grad_norm is nan; nothing was updated");
    assert_fails(orthic_optimizer_step_with_norm(context, &p, 1, 1, INFINITY, &error),
                 ORTHIC_NOT_FINITE, "grad_norm is inf");
    assert_fails(orthic_optimizer_step_with_norm(context, &p, 1, 0, -1, &error), ORTHIC_INVALID,
                 "a norm is at least 0");
    assert_int_equal(p.step, 0);
    assert_memory_equal(widened(p.weight.data, 35), weight, 35 * sizeof *weight);
    assert_memory_equal(widened(p.momentum.data, 35), momentum, 35 * sizeof *momentum);
}
