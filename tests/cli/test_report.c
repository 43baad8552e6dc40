#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/command.h"

#define LOGS SOURCE_FOLDER "/tests/data/logs/"
#define RESULT(rate, memory) \
    "Median Tokens/Second (excluding step 1): " rate "\nMax Memory Usage: " memory " GiB\n"
#define SMALL_BENCH "bench train --model_dim 16 --n_layer 1 --sequence_length 12 --threads 2"

TEST(one_log_gives_the_lines_of_torchaos_parser) {
    enter_fresh_folder();
    assert_string_equal(output_of("report " LOGS "rowwise.log"), RESULT("6668.0", "47.79"));
    assert_string_equal(output_of("report --log-file " LOGS "coloured.log"),
                        RESULT("1200.5", "9.46"));
    assert_string_equal(output_of("report < " LOGS "two-ranks.log"), RESULT("505.0", "3.5"));
    assert_refused("report " LOGS "crashed.log", 1, "no step after the first");
    assert_refused("report - < /dev/null", 1, "standard input has no step lines");
    assert_refused("report " LOGS, 1, "is not a run's folder, since it has no metrics.jsonl");
    assert_refused("report nothing.log", 1, "nothing.log: No such file");
}

TEST(records_are_found_anywhere_in_a_line_of_any_length) {
    enum { COUNT = 3001 };
    enter_fresh_folder();
    FILE *log = fopen("a.log", "w");
    assert_non_null(log);
    for (int i = 0; i < COUNT; i++)
        fprintf(log,
                "%*svalidate step: 5  memory: 99.0GiB  tps: 9 [rank1]:step: %d  loss: nan  memory: "
                "%d.25GiB(1%%)  tps: %d,%03d  ",
                i % 61, "", i + 2, i % 7, 1 + i / 1000, i % 1000);
    fclose(log);
    assert_string_equal(output_of("report a.log"), RESULT("2500.0", "6.25"));
}

TEST(runs_and_logs_share_a_table_and_a_plot) {
    enter_fresh_folder();
    write_corpus("text.txt", 3000);
    write_text(
        "run.log",
        output_of("train " SMALL_RUN
                  " --out 'a<b' --num_iterations 4 --log_every 1 --precision float8_rowwise"));
    assert_matches(
        output_of("report " LOGS "rowwise.log " LOGS "two-ranks.log 'a<b' run.log --plot all.svg"),
        "rowwise.log +6,668 +1.00x +47.790 +50 +7.0842\n.*two-ranks.log +505 +0.08x .*\n"
        "a<b \\(emulated\\) +[0-9,]+ .* 4 +[0-9.]+\nrun.log +[0-9,]+ .* 4 ");
    assert_matches(read_text("all.svg"), ">Loss<.*a&#60;b.*>Speed<.*>Memory<");
    assert_refused("report --plot run.log " LOGS "rowwise.log", 2, "must end in .svg");
    assert_contains(read_text("run.log"), "step:");
    assert_contains(output_of("report --json " LOGS "coloured.log"), "\"median_tps\": 1200.5");
}

TEST(the_benchmark_takes_flags_before_variables) {
    enter_fresh_folder();
    assert_matches(output_of(SMALL_BENCH " --precision int16,fp32"),
                   "\nint16 +[0-9,]+ +1.00x +0.[0-9]+ +100 +[0-4]\\.[0-9]+\nfp32 ");
    setenv("FLOAT8_RECIPE", "rowwise", 1), setenv("STEPS", "3", 1), setenv("BATCH_SIZE", "5", 1);
    const outcome run = run_command(SMALL_BENCH " --steps 4 --json");
    assert_contains(run.err, "4 steps of 5 x 12 tokens");
    assert_matches(run.out,
                   "\"bf16\",\n *\"emulated\": false.*\"float8_rowwise\",\n *\"emulated\": true");
    setenv("FLOAT8_RECIPE", "blockwise", 1);
    assert_refused(SMALL_BENCH, 2, "tensorwise, rowwise or rowwise_with_gw_hp");
    assert_refused(SMALL_BENCH " --precision fp8", 2, "float8_tensorwise, float8_rowwise");
    setenv("STEPS", "many", 1);
    assert_refused(SMALL_BENCH, 2, "STEPS: steps is 'many'");
    unsetenv("FLOAT8_RECIPE"), unsetenv("STEPS"), unsetenv("BATCH_SIZE");
}

TEST(a_failed_run_fails_the_benchmark) {
    enter_fresh_folder();
    assert_refused("bench train --config llama3_8b --n_layer 9999", 1,
                   "the run in fp32 failed: this run needs");
    const outcome diverged = run_command(SMALL_BENCH " --lr 1e30 --init_scheme dion");
    assert_true(diverged.code == 1 && !*diverged.out);
    assert_contains(diverged.err, "is not finite");
}
