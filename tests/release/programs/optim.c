/* Calls every function of optim.h. */
#include <math.h>
#include <stdio.h>

#include "program.h"

enum { ALGORITHMS = 7, CASES = ALGORITHMS + 4, STEPS = 3 };

/* Each algorithm, and then Muon with each of its ways to find matrices. */
static const orthic_optimizer_options *options_of(int i) {
    static const int64_t split[] = {1, 3};
    orthic_optimizer_options o =
        orthic_optimizer_defaults(i < ALGORITHMS ? (orthic_algorithm)i : ORTHIC_MUON);
    o.lr = 0.1, o.weight_decay = 0.3, o.epsilon = 1e-3, o.mu = 0.8, o.beta1 = 0.7, o.beta2 = 0.6;
    o.muon_beta2 = 0.5, o.fraction = 0.5;
    if (i == ORTHIC_DION)
        o.rank_multiple_of = 3;
    if (i == ALGORITHMS)
        o.flatten = o.nesterov = true, o.adjust_lr = ORTHIC_ADJUST_RMS_NORM;
    if (i == ALGORITHMS + 1)
        o.num_heads = 2, o.cautious_wd = true;
    if (i == ALGORITHMS + 2)
        o.split_sizes = split, o.split_count = 2, o.adjust_lr = ORTHIC_ADJUST_NONE;
    if (i == ALGORITHMS + 3) {
        orthic_newton_schulz_options iteration = orthic_newton_schulz_defaults();
        iteration.table = ORTHIC_CLASSIC;
        o.newton_schulz = PASSED(iteration, allows_bfloat16);
    }
    return fenced(&o, sizeof o, sizeof o);
}

static orthic_parameter parameter_of(int i) {
    orthic_parameter given = orthic_parameter_defaults(options_of(i));
    given.weight = given.options->flatten ? *TENSOR(1, 4, 2, 3) : *TENSOR(1, 4, 6);
    orthic_parameter *p = PASSED(given, axis);
    OK(orthic_parameter_shapes(p, &error));
    orthic_tensor *const parts[] = {&p->momentum, &p->variance, &p->q, &p->direction, &p->factor};
    for (int j = 0; j < 5; j++)
        if (parts[j]->rank > 0)
            parts[j]->data = new_tensor(0, parts[j]->rank, parts[j]->shape)->data;
    if (p->q.rank > 0)
        OK(orthic_fill_normal(context, &p->q, 7, &error));
    p->selected = TENSOR(0, 8)->data;
    return *p;
}

/* One array, which the library must walk by the caller's struct_size. */
static orthic_parameter *all_parameters(void) {
    orthic_parameter all[CASES];
    for (int i = 0; i < CASES; i++) {
        const orthic_parameter p = parameter_of(i);
        memcpy(&all[i], PASSED(p, axis), sizeof p);
    }
    return fenced(all, sizeof all, sizeof all);
}

static void give_gradients(orthic_parameter *all, uint32_t step) {
    for (uint32_t i = 0; i < CASES; i++)
        all[i].grad = *new_tensor(20 * step + i + 2, all[i].weight.rank, all[i].weight.shape);
}

static void expect_parameters(const char *way, const orthic_parameter *all) {
    for (int i = 0; i < CASES; i++) {
        const orthic_tensor *parts[] = {&all[i].weight, &all[i].momentum, &all[i].variance,
                                        &all[i].q};
        static const char *const names[] = {"weight", "momentum", "variance", "q"};
        for (int j = 0; j < 4; j++) {
            char name[64];
            snprintf(name, sizeof name, "%s %d %s", way, i, names[j]);
            if (parts[j]->rank > 0)
                expect_tensor(name, parts[j]);
        }
        CHECK(all[i].step == STEPS);
    }
}

static void whole_steps(void) {
    orthic_parameter *all = all_parameters();
    double norm = 0;
    for (uint32_t step = 0; step < STEPS; step++) {
        give_gradients(all, step);
        OK(orthic_optimizer_step(context, all, CASES, 5, &norm, &error));
    }
    expect_number("step norm", norm);
    *(float *)all[1].grad.data = NAN;
    CHECK(orthic_optimizer_step(context, all, CASES, 0, NULL, &error) == ORTHIC_NOT_FINITE);
    expect_parameters("step", all);
}

static void phases(void) {
    orthic_parameter *all = all_parameters();
    all[ORTHIC_MUON].whole_rows = 16, all[ORTHIC_MUON].whole_cols = 6;
    for (uint32_t step = 0; step < STEPS; step++) {
        give_gradients(all, step);
        for (int phase = ORTHIC_PHASE_PREPARE; phase <= ORTHIC_PHASE_APPLY; phase++)
            OK(orthic_optimizer_phase(context, (orthic_phase)phase, all, CASES, 0.5, &error));
    }
    double norm;
    OK(orthic_gradient_norm(context, all, CASES, &norm, &error));
    expect_number("gradient_norm", norm);
    expect_parameters("phases", all);
}

void run(void) {
    const orthic_tensor *draws = TENSOR(0, 9);
    OK(orthic_fill_normal(context, draws, 1234567890123, &error));
    expect_tensor("fill_normal", draws);
    whole_steps(), phases();
}
