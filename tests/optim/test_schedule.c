#include <math.h>

#include "orthic/schedule.h"
#include "support/harness.h"

#define assert_values(schedule, ...)                         \
    check_values(schedule, (const double[][2]){__VA_ARGS__}, \
                 COUNT_OF(((const double[][2]){__VA_ARGS__})))

static void check_values(orthic_schedule schedule, const double (*pairs)[2], int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        double multiplier = NAN;
        assert_ok(orthic_schedule_multiplier(&schedule, (int64_t)pairs[i][0], &multiplier, &error));
        assert_near(multiplier, pairs[i][1], 1e-5);
    }
}

static orthic_schedule schedule_of(orthic_schedule_kind kind, double warmup, double cooldown,
                                   double length) {
    orthic_schedule schedule = orthic_schedule_defaults(kind);
    schedule.t_warmup = warmup, schedule.t_cooldown = cooldown, schedule.t_max = length,
    schedule.t_scale = 10;
    return schedule;
}

TEST(the_inverse_square_root_has_llm_foundrys_values) {
    orthic_schedule s = schedule_of(ORTHIC_INV_SQRT_WITH_WARMUP, 10, 0, 100);
    assert_values(s, {0, 0}, {5, 0.5}, {10, 1}, {40, 0.5}, {90, 0.33333}, {100, 0.31623},
                  {150, 0.31623});
    s = schedule_of(ORTHIC_INV_SQRT_WITH_WARMUP, 20, 10, 100);
    s.t_scale = 2, s.alpha_f_decay = 0.4, s.alpha_f = 0.1;
    assert_values(s, {0, 0}, {10, 0.5}, {20, 1}, {36, 0.6}, {90, 0.5}, {95, 0.3}, {100, 0.1},
                  {200, 0.1});
    assert_values(schedule_of(ORTHIC_INV_SQRT_WITH_WARMUP, 60, 80, 100), {30, 0.5}, {60, 1},
                  {80, 0.75}, {100, 0.5}, {140, 0});
}

TEST(constant_linear_and_cosine_warm_up_to_their_own_start) {
    orthic_schedule s = schedule_of(ORTHIC_CONSTANT_WITH_WARMUP, 4, 0, 12);
    s.alpha_i = 0.8, s.alpha_f = 0.2;
    assert_values(s, {0, 0}, {1, 0.2}, {4, 0.8}, {50, 0.8});
    s.kind = ORTHIC_LINEAR_DECAY_WITH_WARMUP;
    assert_values(s, {2, 0.4}, {4, 0.8}, {8, 0.5}, {12, 0.2}, {50, 0.2});
    s.kind = ORTHIC_COSINE_WITH_WARMUP;
    assert_values(s, {2, 0.5}, {4, 1}, {6, 0.882843}, {8, 0.6}, {12, 0.2}, {50, 0.2});
}

TEST(warmup_stable_decay_has_torchtitans_values) {
    assert_values(schedule_of(ORTHIC_WARMUP_STABLE_DECAY, 2, 8, 10), {0, 0.5}, {1, 1}, {2, 1},
                  {3, 0.875}, {9, 0.125});
    orthic_schedule s = schedule_of(ORTHIC_WARMUP_STABLE_DECAY, 2, 5, 10);
    assert_values(s, {0, 0.5}, {5, 1}, {6, 0.8}, {7, 0.6}, {8, 0.4}, {9, 0.2});
    s.alpha_f = 0.5, s.decay_type = ORTHIC_DECAY_SQRT;
    assert_values(s, {6, 0.776393});
    s.decay_type = ORTHIC_DECAY_COSINE;
    assert_values(s, {6, 0.952254});
}

TEST(phases_of_length_zero_are_skipped) {
    for (int kind = 0; kind <= ORTHIC_WARMUP_STABLE_DECAY; kind++) {
        assert_values(schedule_of((orthic_schedule_kind)kind, 0, 0, 10), {0, 1});
        assert_values(schedule_of((orthic_schedule_kind)kind, 10, 0, 10), {10, 1}, {11, 1});
    }
}

TEST(impossible_schedules_are_refused) {
    double value;
    orthic_schedule s = schedule_of(ORTHIC_INV_SQRT_WITH_WARMUP, -1, 0, 10);
    assert_fails(orthic_schedule_multiplier(&s, 0, &value, &error), ORTHIC_INVALID,
                 "t_warmup is -1");
    s.t_warmup = 1, s.alpha_f = 0.5;
    assert_fails(orthic_schedule_multiplier(&s, 0, &value, &error), ORTHIC_INVALID,
                 "alpha_f_decay >= alpha_f_cooldown.");
    s.t_scale = 0;
    assert_fails(orthic_schedule_multiplier(&s, 0, &value, &error), ORTHIC_INVALID, "t_scale is 0");
    assert_fails(orthic_schedule_multiplier(&s, -1, &value, &error), ORTHIC_INVALID, "step is -1");
}
