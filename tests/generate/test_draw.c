#include <math.h>
#include <string.h>

#include "generate/draw.h"
#include "support/harness.h"

enum { TOKENS = 5, DRAWS = 1200 };

/* Of evenly spread chances, on logits whose probabilities are 0.25, 0.05, 0.5, 0.08 and 0.12. */
static void assert_counts(orthic_sample_options options, const int *expected) {
    int counts[TOKENS] = {0};
    for (int i = 0; i < DRAWS; i++) {
        float logits[] = {logf(25), logf(5), logf(50), logf(8), logf(12)}, spare[TOKENS];
        counts[draw_token(
            kernels_of(context),
            (draw_inputs){
                .logits = logits, .spare = spare, .count = TOKENS, .chance = (i + 0.5) / DRAWS},
            &options)]++;
    }
    assert_memory_equal(counts, expected, sizeof counts);
}

#define OPTIONS(...) ((orthic_sample_options){__VA_ARGS__})

KERNEL_TEST(draws_follow_the_temperature_and_each_filter) {
    assert_counts(OPTIONS(.temperature = 1), (int[]){300, 60, 600, 96, 144});
    assert_counts(OPTIONS(.temperature = 0.5, .top_k = 2), (int[]){240, 0, 960, 0, 0});
    assert_counts(OPTIONS(.temperature = 1, .top_p = 0.74), (int[]){400, 0, 800, 0, 0});
    assert_counts(OPTIONS(.temperature = 1, .top_p = 0.76), (int[]){345, 0, 689, 0, 166});
    assert_counts(OPTIONS(.temperature = 1, .min_p = 0.3), (int[]){400, 0, 800, 0, 0});
    /* Top-p takes the shares within the top k. */
    assert_counts(OPTIONS(.temperature = 1, .top_k = 2, .top_p = 0.6), (int[]){0, 0, 1200, 0, 0});
    assert_counts(OPTIONS(.temperature = 1e-300), (int[]){0, 0, 1200, 0, 0});
    assert_counts(OPTIONS(.temperature = 1e300, .top_k = 3), (int[]){400, 0, 400, 0, 400});
}

static int32_t likeliest(float first, float second, double penalty) {
    return draw_token(kernels_of(context),
                      (draw_inputs){.logits = (float[]){first, second},
                                    .spare = (float[2]){0},
                                    .count = 2,
                                    .seen = (int32_t[]){0, 0, 0},
                                    .seen_count = 3},
                      &OPTIONS(.repetition_penalty = penalty));
}

KERNEL_TEST(the_penalty_lowers_a_seen_token_once_whatever_its_sign) {
    assert_int_equal(likeliest(4, 2.1f, 2), 1);
    assert_int_equal(likeliest(4, 1.9f, 2), 0);
    assert_int_equal(likeliest(-1, -1.9f, 2), 1);
    assert_int_equal(likeliest(-1, -2.1f, 2), 0);
    assert_int_equal(likeliest(0, NAN, 1), -1);
    assert_int_equal(likeliest(-INFINITY, 0, 1), -1);
}

static orthic_status check(orthic_sample_options given) {
    given.struct_size = sizeof given;
    return sample_options_read(&given, 10, &(orthic_sample_options){0}, &error);
}

TEST(wrong_options_are_named) {
    assert_ok(check(OPTIONS(0)));
    assert_fails(check(OPTIONS(.top_p = 90)), ORTHIC_INVALID, "top_p is 90");
    assert_fails(check(OPTIONS(.min_p = NAN)), ORTHIC_INVALID, "min_p is");
    assert_fails(check(OPTIONS(.repetition_penalty = -1)), ORTHIC_INVALID, "penalty is -1");
    assert_fails(check(OPTIONS(.stop_id_count = 1)), ORTHIC_INVALID, "stop_ids is NULL");
    assert_fails(check(OPTIONS(.stop_ids = (int32_t[]){10}, .stop_id_count = 1)), ORTHIC_INVALID,
                 "stop id 10 is outside");
    assert_fails(check(OPTIONS(.stop_strings = (const char *[]){""}, .stop_string_count = 1)),
                 ORTHIC_INVALID, "stop string 1 is empty");
}
