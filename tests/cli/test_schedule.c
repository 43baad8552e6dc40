#include <string.h>

#include "support/command.h"
#include "support/runs.h"

#define INV_SQRT \
    "schedule --num_iterations 10 --scheduler.name inv_sqrt_with_warmup --scheduler.t_scale 2 "

TEST(llm_foundrys_map_is_read_and_printed) {
    enter_fresh_folder();
    write_text(
        "my.yaml",
        "num_iterations: 100\nscheduler:\n  name: inv_sqrt_with_warmup\n  t_warmup: 20ba\n"
        "  t_scale: 2ba\n  t_cooldown: 10ba\n  alpha_f_decay: 0.4\n  alpha_f_cooldown: 0.1\n");
    assert_matches(output_of("schedule --config my.yaml --plot rate.svg"),
                   "^step,multiplier\n0,0\n.*\n10,0.5\n.*\n20,1\n.*\n36,0.6\n.*\n90,0.5\n.*\n95,0."
                   "3\n.*\n99,0.14\n$");
    assert_contains(read_text("rate.svg"), "inv_sqrt_with_warmup");
}

TEST(every_unit_means_the_same_four_steps) {
    static const char *const lines[] = {
#define WARMUP(time)                                                                     \
    "schedule --num_iterations 8 --batch_size 10 --sequence_length 135 --data text.txt " \
    "--scheduler linear_decay_with_warmup --scheduler.t_warmup " time
        WARMUP("4"),        WARMUP("4ba"), WARMUP("40sp"),
        WARMUP("5.4e3tok"), WARMUP("1ep"), WARMUP("0.6dur")};
    enter_folder_with_text();
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_string_equal(
            output_of(lines[i]),
            "step,multiplier\n0,0\n1,0.25\n2,0.5\n3,0.75\n4,1\n5,0.75\n6,0.5\n7,0.25\n");
}

TEST(torchtitans_keys_and_dions_ratios_give_one_schedule) {
    const char *values =
        "step,multiplier\n0,0.5\n1,1\n2,1\n3,1\n4,1\n5,1\n6,0.8\n7,0.6\n8,0.4\n9,0.2\n";
    enter_fresh_folder();
    assert_string_equal(
        output_of("schedule --num_iterations 10 --warmup_ratio 0.25 --warmdown_ratio 0.5"), values);
    assert_string_equal(output_of("schedule --num_iterations 10 --scheduler wsd "
                                  "--scheduler.warmup_steps 2 --scheduler.decay_ratio 0.5"),
                        values);
    assert_contains(
        output_of("schedule --num_iterations 10 --scheduler wsd --scheduler.warmup_steps 2"),
        "\n3,0.875\n");
}

TEST(doubtful_schedules_get_a_warning) {
    enter_fresh_folder();
    const outcome overlap = run_command(INV_SQRT "--scheduler.t_warmup 8 --scheduler.t_cooldown 5");
    assert_matches(overlap.out, "\n8,1\n9,0.8\n$");
    assert_contains(overlap.err, "the cooldown will not finish");
    assert_contains(run_command(INV_SQRT "--scheduler.t_warmup 0 --scheduler.t_cooldown 0").err,
                    "no warmup");
}

TEST(wrong_schedules_are_refused_with_the_key_and_the_value) {
    static const char *const cases[][2] = {
        {INV_SQRT "--scheduler.t_warmup 1", "scheduler.t_cooldown is not set"},
        {INV_SQRT "--scheduler.t_warmup -1ba", "scheduler.t_warmup is '-1ba'; it must be a time"},
        {INV_SQRT "--scheduler.t_warmup 1.5ba", "is '1.5ba'"},
        {INV_SQRT "--scheduler.t_warmup 10sec", "is '10sec'"},
        {INV_SQRT "--scheduler.t_warmup 0.1dur", "cannot be in units of \"dur\"."},
        {INV_SQRT "--scheduler.t_warmup 1ep", "the length of an epoch is unknown"},
        {INV_SQRT "--scheduler.t_warmup 1 --scheduler.t_cooldown 1 --scheduler.t_scale 0",
         "scheduler.t_scale is 0"},
        {INV_SQRT
         "--scheduler.t_warmup 1 --scheduler.t_cooldown 1 --scheduler.alpha_f_cooldown 0.5",
         "alpha_f_decay >= alpha_f_cooldown."},
        {INV_SQRT "--scheduler.t_warmup 1 --scheduler.t_cooldown 1 --scheduler.alpha_f 0.5",
         "alpha_f is 0.5, but inv_sqrt_with_warmup takes only"},
        {"schedule --scheduler.t_warmup 5", "no schedule is named"},
        {"schedule --scheduler cosine", "one of ratios, inv_sqrt_with_warmup"},
        {"schedule --scheduler cosine_with_warmup --scheduler.t_warmup 1 --scheduler.t_max 9",
         "t_max is 9ba; it must be at least the run's"},
    };
    enter_fresh_folder();
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], 2, cases[i][1]);
}

TEST(a_run_shows_its_own_schedule) {
    enter_folder_with_text();
    output_of(
        "train " SMALL_RUN
        " --out run --num_iterations 3 --scheduler constant_with_warmup --scheduler.t_warmup 2");
    assert_string_equal(output_of("schedule --out run"), "step,multiplier\n0,0\n1,0.5\n2,1\n");
}

TEST(max_duration_gives_the_length_in_any_unit) {
    static const char *const lines[] = {
#define LENGTH(time)                                                                     \
    "schedule --config long.yaml --batch_size 10 --sequence_length 135 --data text.txt " \
    "--max_duration " time
        LENGTH("4"), LENGTH("4ba"), LENGTH("31sp"), LENGTH("5400tok"), LENGTH("1ep")};
    const char *four_steps = "step,multiplier\n0,1\n1,1\n2,1\n3,1\n";
    enter_folder_with_text();
    write_text("long.yaml", "epochs: 7\nwarmdown_ratio: 0\n");
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_string_equal(output_of(lines[i]), four_steps);
    write_text("long.yaml", "max_duration: 99ba\nwarmdown_ratio: 0\n");
    assert_string_equal(output_of("schedule long.yaml --num_iterations 4"), four_steps);
    assert_contains(output_of("train " SMALL_RUN " --out run --max_duration 12sp"),
                    "validate step:  3 ");
    assert_refused("schedule --max_duration 1dur", 2, "a share of that length itself");
    assert_refused("schedule --max_duration 1ep", 2, "set data");
    assert_refused("schedule --max_duration 0ba", 2, "raise it");
    assert_refused("schedule --max_duration 5 --num_iterations 5", 2, "both set; keep one");
}

TEST(the_help_lists_only_what_shapes_a_schedule) {
    enter_fresh_folder();
    const char *help = output_of("schedule --help");
    assert_matches(help, "--plot.*--max_duration.*--warmup_ratio.*--scheduler.t_warmup");
    assert_true(!strstr(help, "--lora_rank") && !strstr(help, "Optimizer:") &&
                !strstr(help, "no_triton"));
}
