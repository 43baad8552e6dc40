/* Inputs that break other implementations, for every algorithm. */
#include <math.h>

#include "support/parameters.h"
#include "support/reference.h"

enum { ROWS = 24, COLS = 40, COUNT = ROWS * COLS };

static orthic_optimizer_options options_of(orthic_algorithm id) {
    orthic_optimizer_options o = orthic_optimizer_defaults(id);
    o.lr = 1, o.weight_decay = 0, o.fraction = 0.5;
    return o;
}

static float *scaled(const float *values, float factor) {
    float *result = copied_floats(values, COUNT);
    for (int i = 0; i < COUNT; i++)
        result[i] *= factor;
    return result;
}

/* One step from weights of zero; returns the new weights, which are minus the update. */
static const float *update_for(orthic_parameter *p, float *grad) {
    p->weight.data = filled_floats(COUNT, 0), p->grad.data = grad;
    assert_ok(step(p, 1));
    return p->weight.data;
}

static void assert_normal_size(const orthic_parameter *p, const float *update) {
    orthic_parameter fresh = random_parameter(p->options, ROWS, COLS);
    const double ratio =
        distance(update, NULL, COUNT) / distance(update_for(&fresh, fresh.grad.data), NULL, COUNT);
    assert_near(log(ratio), 0, log(3));
}

KERNEL_TEST(a_zero_gradient_only_decays_and_training_goes_on) {
    FOR_EACH_ALGORITHM (id) {
        orthic_optimizer_options o = options_of(id);
        o.epsilon = 0, o.weight_decay = 0.25;
        orthic_parameter p = random_parameter(&o, ROWS, COLS);
        p.weight.data = filled_floats(COUNT, 1), p.grad.data = filled_floats(COUNT, 0);
        assert_ok(step(&p, 1));
        assert_same_bits(p.weight.data, filled_floats(COUNT, 0.75f), COUNT);

        float *grad = random_floats(COUNT);
        memset(grad + 3 * (int64_t)COLS, 0, COLS * sizeof(float));
        const float *update = update_for(&p, grad);
        assert_true(distance(update + 3 * (int64_t)COLS, NULL, COLS) == 0);
        assert_normal_size(&p, update);
    }
}

KERNEL_TEST(one_huge_gradient_leaves_updates_of_normal_size) {
    FOR_EACH_ALGORITHM (id) {
        const orthic_optimizer_options o = options_of(id);
        orthic_parameter p = random_parameter(&o, ROWS, COLS);
        for (int i = 0; i < 4; i++)
            assert_normal_size(&p, update_for(&p, scaled(random_floats(COUNT), i ? 1 : 1e20f)));
    }
}

KERNEL_TEST(without_epsilon_a_tiny_gradient_gives_the_same_update) {
    FOR_EACH_ALGORITHM (id) {
        orthic_optimizer_options o = options_of(id);
        o.epsilon = 0;
        orthic_parameter p = random_parameter(&o, ROWS, COLS), tiny = copied_parameter(&p);
        const float *expected = update_for(&p, p.grad.data);
        assert_close(update_for(&tiny, scaled(p.grad.data, 1e-20f)), widened(expected, COUNT),
                     COUNT, 2e-4);
        for (int i = 0; i < 4; i++)
            assert_normal_size(&tiny, update_for(&tiny, scaled(random_floats(COUNT), 1e-20f)));
    }
}

/* The sum of the singular values to the power 2^doublings * 2. */
static double trace_of_power(const float *matrix, int doublings) {
    const double *wide = widened(matrix, COUNT);
    const double *gram =
        reference_product(wide, reference_transpose(wide, ROWS, COLS), ROWS, ROWS, COLS);
    for (int i = 0; i < doublings; i++)
        gram = reference_product(gram, gram, ROWS, ROWS, ROWS);
    double trace = 0;
    for (int i = 0; i < ROWS; i++)
        trace += gram[i * ROWS + i];
    return trace;
}

KERNEL_TEST(dion_survives_a_gradient_of_rank_one) {
    for (int trial = 0; trial < 60; trial++) {
        orthic_optimizer_options o = options_of(ORTHIC_DION);
        o.lr = sqrt((double)COLS / ROWS), o.fraction = trial % 2 ? 1 : 0.5;
        orthic_parameter p = random_parameter(&o, ROWS, COLS);
        assert_ok(orthic_fill_normal(context, &p.q, (uint64_t)trial, &error));
        float *grad = filled_floats(COUNT, 1), *factors = random_floats(ROWS + COLS);
        for (int i = 0; trial >= 2 && i < COUNT; i++)
            grad[i] = factors[i / COLS] * factors[ROWS + i % COLS];
        for (int i = 0; i < 3; i++)
            assert_near(pow(trace_of_power(update_for(&p, grad), 4), 1.0 / 32), 1, 0.01);
        const float *update = NULL;
        for (int i = 0; i < 3; i++)
            update = update_for(&p, random_floats(COUNT));
        assert_near(trace_of_power(update, 0), o.fraction * ROWS, 0.01); /* each column adds 1 */
        release_arrays();
    }
}

TEST(flatten_makes_one_matrix_of_each_weight_throughout) {
    FOR_EACH_ALGORITHM (id) {
        orthic_optimizer_options flat = options_of(id), flattening = flat;
        flattening.flatten = id != ORTHIC_DION;
        orthic_parameter matrix = random_parameter(&flat, 256, 9), pair[2];
        for (int i = 0; i < 2; i++) {
            pair[i] = orthic_parameter_defaults(&flattening);
            pair[i].weight = orthic_dense(values_of(&matrix.weight), ORTHIC_FLOAT32, 4,
                                          (int64_t[]){256, 1, 3, 3});
            pair[i].grad = pair[i].weight,
            pair[i].grad.data = i ? matrix.grad.data : random_floats(2304);
            if (id != ORTHIC_DION)
                add_state(&pair[i]);
        }
        assert_ok(step(&matrix, 1));
        if (id == ORTHIC_DION) {
            assert_fails(step(pair, 2), ORTHIC_INVALID, "dion needs two axes;");
            continue;
        }
        assert_ok(step(pair, 2));
        assert_same_bits(pair[1].weight.data, matrix.weight.data, 2304);
    }
}

TEST(strides_change_nothing_and_nothing_outside_a_view_is_written) {
    FOR_EACH_ALGORITHM (id) {
        const orthic_optimizer_options o = options_of(id);
        orthic_parameter dense = random_parameter(&o, ROWS, COLS),
                         strided = copied_parameter(&dense);
        float *buffer = strided.weight.data = filled_floats(2 * (int64_t)COUNT, NAN);
        strided.weight.strides[0] *= 2, strided.weight.strides[1] = 2;
        strided.grad = orthic_transposed(orthic_matrix(filled_floats(COUNT, 0), COLS, ROWS));
        tensor_store(&strided.weight, 0, COUNT, dense.weight.data);
        tensor_store(&strided.grad, 0, COUNT, dense.grad.data);
        assert_ok(step(&dense, 1));
        assert_ok(step(&strided, 1));
        assert_same_bits(values_of(&strided.weight), dense.weight.data, COUNT);
        for (int i = 0; i < COUNT; i++)
            assert_true(isnan(buffer[2 * i + 1]));
    }
}

TEST(sixteen_bit_weights_and_state_move_as_float32_does_on_average) {
    FOR_EACH_ALGORITHM (id)
        for (orthic_dtype dtype = ORTHIC_BFLOAT16; dtype <= ORTHIC_FLOAT16; dtype++) {
            orthic_optimizer_options o = options_of(id);
            o.lr = id == ORTHIC_ADAMW || id == ORTHIC_LION ? 1e-4 : 3e-3, o.fraction = 1;
            orthic_parameter p[2] = {random_parameter(&o, ROWS, COLS)};
            float *grad = p[0].grad.data;
            for (int i = 0; i < COUNT; i++)
                grad[i] += 3;
            p[1] = copied_parameter(p);
            p[1].weight.dtype = dtype, p[1].momentum.dtype = p[1].variance.dtype = ORTHIC_BFLOAT16;
            for (int i = 0; i < 2; i++)
                tensor_store(&p[i].weight, 0, COUNT, filled_floats(COUNT, 1));
            for (int i = 0; i < 200; i++)
                assert_ok(step(p, 2));
            double moved[2] = {0};
            for (int i = 0; i < 2; i++) {
                const float *weight = values_of(&p[i].weight);
                for (int j = 0; j < COUNT; j++)
                    moved[i] += (1 - weight[j]) / COUNT;
            }
            assert_true(moved[0] > 0.01);
            assert_near(moved[1], moved[0], 0.1 * moved[0]);
        }
}

TEST(options_that_an_algorithm_lacks_are_refused_by_name) {
    orthic_optimizer_options o = options_of(ORTHIC_DION);
    orthic_parameter p = random_parameter(&o, 6, 4);
    o.num_heads = 2;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "dion cannot honour num_heads");
    o.num_heads = 1, o.fraction = 1;
    assert_fails(step(&p, 1), ORTHIC_INVALID,
                 "q has shape [4, 2], but weight has [6, 4], for which dion needs [4, 4]");
    o.fraction = 0;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "rank_fraction is 0");
    o = options_of(ORTHIC_DION2), o.split_sizes = (int64_t[]){4, 3}, o.split_count = 2;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "dion2 cannot honour split_sizes");
    o.algorithm = ORTHIC_NORMUON;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "sum to 7");
    o.flatten = true;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "exclude each other");
    o = options_of(ORTHIC_NORMUON), o.num_heads = 4;
    assert_fails(step(&p, 1), ORTHIC_INVALID, "must divide the weight's 6 rows");
    o.num_heads = 3;
    assert_fails(step(&p, 1), ORTHIC_INVALID,
                 "variance is missing; normuon needs it with shape [6, 1]");
}

TEST(the_selected_share_is_rounded_up_in_float64) {
    orthic_optimizer_options o = options_of(ORTHIC_DION2);
    o.fraction = 0.07;
    assert_int_equal(random_parameter(&o, 100, 200).selected_count, 8);
}
