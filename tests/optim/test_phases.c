/* Updates in phases, with the exchanges that several processes would make. */
#include <math.h>

#include "support/parameters.h"

static void run_phase(orthic_phase phase, orthic_parameter *parameters, int64_t count) {
    assert_ok(orthic_optimizer_phase(context, phase, parameters, count, 1, &error));
}

KERNEL_TEST(the_phases_give_the_bits_of_a_whole_step) {
    FOR_EACH_ALGORITHM (id)
        for (int tall = 0; tall < 2; tall++) {
            orthic_optimizer_options o = orthic_optimizer_defaults(id);
            o.fraction = 0.6, o.num_heads = id == ORTHIC_DION ? 1 : 2;
            orthic_parameter whole = random_parameter(&o, tall ? 90 : 38, 27),
                             parts = copied_parameter(&whole);
            for (int i = 1; i <= 2; i++) {
                double norm, same_norm;
                assert_ok(orthic_optimizer_step(context, &whole, 1, 1, &norm, &error));
                assert_ok(orthic_gradient_norm(single, &parts, 1, &same_norm, &error));
                for (orthic_phase phase = 0; phase <= ORTHIC_PHASE_APPLY; phase++)
                    assert_ok(
                        orthic_optimizer_phase(single, phase, &parts, 1, 1 / same_norm, &error));
                assert_true(norm == same_norm && parts.step == i);
                assert_same_bits(parts.weight.data, whole.weight.data, tensor_count(&whole.weight));
            }
        }
}

/* Rows [first, first + rows) of `whole`, with fresh state. */
static orthic_parameter shard_of(const orthic_parameter *whole, int64_t first, int64_t rows,
                                 orthic_axis axis) {
    const int64_t cols = whole->weight.shape[1];
    orthic_parameter shard = orthic_parameter_defaults(whole->options);
    shard.weight = orthic_matrix(
        copied_floats((float *)whole->weight.data + first * cols, rows * cols), rows, cols);
    shard.grad = orthic_matrix((float *)whole->grad.data + first * cols, rows, cols);
    shard.whole_rows = whole->weight.shape[0], shard.axis = axis;
    add_state(&shard);
    return shard;
}

/* Each tensor becomes the sum of all. */
static void all_reduce(orthic_tensor *a, orthic_tensor *b, orthic_tensor *c, float factor) {
    float *x = a->data, *y = b->data, *z = c ? c->data : filled_floats(tensor_count(a), 0);
    for (int64_t i = 0; i < tensor_count(a); i++)
        x[i] = y[i] = z[i] = factor * (x[i] + y[i] + z[i]);
}

static void assert_same_update(const float *got, const float *expected, const float *before,
                               int64_t count) {
    assert_true(distance(got, expected, count) < 1e-4 * distance(expected, before, count));
}

enum { ROWS = 20, COLS = 33, SPLIT = 13, SPLIT_AT = SPLIT * COLS };

TEST(muon_works_on_shards_of_rows) {
    const orthic_optimizer_options o = orthic_optimizer_defaults(ORTHIC_MUON);
    orthic_parameter whole = random_parameter(&o, ROWS, COLS);
    orthic_parameter shards[] = {shard_of(&whole, 0, SPLIT, 0),
                                 shard_of(&whole, SPLIT, ROWS - SPLIT, 0)};
    shards[0].direction.data = whole.direction.data,
    shards[1].direction.data = (float *)whole.direction.data + SPLIT_AT;
    run_phase(ORTHIC_PHASE_PREPARE, shards, 2);
    run_phase(ORTHIC_PHASE_ORTHOGONALIZE, &whole, 1);
    run_phase(ORTHIC_PHASE_APPLY, shards, 2);
    assert_ok(step(&whole, 1));
    assert_same_bits(shards[0].weight.data, whole.weight.data, SPLIT_AT);
    assert_same_bits(shards[1].weight.data, (float *)whole.weight.data + SPLIT_AT,
                     (ROWS - SPLIT) * COLS);
}

TEST(dion_works_on_shards_of_rows_one_of_them_empty) {
    orthic_optimizer_options o = orthic_optimizer_defaults(ORTHIC_DION);
    o.fraction = 0.25, o.lr = 1;
    orthic_parameter whole = random_parameter(&o, ROWS, COLS), shards[3];
    const int64_t starts[] = {0, SPLIT, ROWS, ROWS}, rank = whole.q.shape[1];
    const float *before = values_of(&whole.weight);
    float *norms = filled_floats(rank, 0);
    for (int i = 0; i < 3; i++) {
        shards[i] = shard_of(&whole, starts[i], starts[i + 1] - starts[i], ORTHIC_AXIS_COLUMNS);
        tensor_load(&whole.q, starts[i] * rank, tensor_count(&shards[i].q), shards[i].q.data);
        shards[i].factor_norms = orthic_dense(norms, ORTHIC_FLOAT32, 1, &rank);
    }
    for (int round = 0; round < 2; round++) {
        run_phase(ORTHIC_PHASE_PREPARE, shards, 3);
        all_reduce(&shards[0].direction, &shards[1].direction, &shards[2].direction, 1);
        run_phase(ORTHIC_PHASE_ORTHOGONALIZE, shards, 3);
        run_phase(ORTHIC_PHASE_PROJECT, shards, 3);
        for (int64_t j = 0; j < rank; j++)
            norms[j] = (float)hypot(
                distance((float *)shards[0].factor.data + j * SPLIT, NULL, SPLIT),
                distance((float *)shards[1].factor.data + j * (ROWS - SPLIT), NULL, ROWS - SPLIT));
        run_phase(ORTHIC_PHASE_APPLY, shards, 3);
        assert_ok(step(&whole, 1));
    }
    assert_same_update(shards[0].weight.data, whole.weight.data, before, SPLIT_AT);
}

TEST(dions_replicas_need_exchange_only_the_factors) {
    orthic_optimizer_options o = orthic_optimizer_defaults(ORTHIC_DION);
    o.fraction = 0.25, o.lr = 1;
    orthic_parameter whole = random_parameter(&o, ROWS, COLS), replicas[2];
    const float *before = values_of(&whole.weight);
    for (int i = 0; i < 2; i++)
        replicas[i] = shard_of(&whole, 0, ROWS, 0);
    for (int round = 0; round < 3; round++) { /* one replica's gradient is zero */
        float *grad = whole.grad.data = random_floats((int64_t)ROWS * COLS);
        replicas[0].grad.data = grad,
        replicas[1].grad.data = filled_floats((int64_t)ROWS * COLS, 0);
        assert_ok(orthic_optimizer_phase(context, ORTHIC_PHASE_PREPARE, replicas, 2, 2, &error));
        all_reduce(&replicas[0].direction, &replicas[1].direction, NULL, 0.5f);
        run_phase(ORTHIC_PHASE_ORTHOGONALIZE, replicas, 2);
        run_phase(ORTHIC_PHASE_PROJECT, replicas, 2);
        all_reduce(&replicas[0].factor, &replicas[1].factor, NULL, 0.5f);
        run_phase(ORTHIC_PHASE_APPLY, replicas, 2);
        assert_ok(step(&whole, 1));
    }
    assert_same_update(replicas[0].weight.data, whole.weight.data, before, (int64_t)ROWS * COLS);
    assert_same_bits(replicas[0].weight.data, replicas[1].weight.data, ROWS * COLS);
}

TEST(orthogonalizing_needs_only_the_direction_and_the_weights_shape) {
    for (orthic_algorithm algorithm = ORTHIC_MUON; algorithm <= ORTHIC_NORDION2; algorithm++) {
        const orthic_optimizer_options o = orthic_optimizer_defaults(algorithm);
        orthic_parameter full = random_parameter(&o, ROWS, COLS),
                         bare = orthic_parameter_defaults(&o);
        run_phase(ORTHIC_PHASE_PREPARE, &full, 1);
        bare.weight = orthic_matrix(NULL, ROWS, COLS), bare.direction = full.direction;
        bare.direction.data = values_of(&full.direction);
        run_phase(ORTHIC_PHASE_ORTHOGONALIZE, &full, 1);
        run_phase(ORTHIC_PHASE_ORTHOGONALIZE, &bare, 1);
        assert_same_bits(bare.direction.data, full.direction.data,
                         bare.direction.shape[1] * bare.direction.shape[2]);
    }
}

TEST(a_phase_checks_what_it_is_given) {
    const orthic_optimizer_options o = orthic_optimizer_defaults(ORTHIC_DION2);
    orthic_parameter p = random_parameter(&o, 8, 9);
    run_phase(ORTHIC_PHASE_PREPARE, &p, 1);
    p.selected[1] = 8;
    assert_fails(orthic_optimizer_phase(context, ORTHIC_PHASE_APPLY, &p, 1, 1, &error),
                 ORTHIC_INVALID, "selected");
    *(float *)p.grad.data = NAN;
    double norm = 0;
    assert_ok(orthic_gradient_norm(context, &p, 1, &norm, &error));
    assert_true(isnan(norm));
    assert_fails(orthic_optimizer_phase(context, ORTHIC_PHASE_PREPARE, &p, 1, 1, &error),
                 ORTHIC_NOT_FINITE, "NaN");
    p.direction = (orthic_tensor){0};
    assert_fails(orthic_optimizer_phase(context, ORTHIC_PHASE_PREPARE, &p, 1, 1, &error),
                 ORTHIC_INVALID, "direction is missing; dion2 needs it with shape [1, 2, 9]");
}
