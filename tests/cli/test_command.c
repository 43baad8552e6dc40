#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "support/command.h"
#include "support/runs.h"
#include "train/checkpoint/checkpoints.h"

TEST(train_prints_torchtitans_lines_and_eval_and_sample_read_the_run) {
    enter_folder_with_text();
    const char *lines = output_of("train " SMALL_RUN " --out run --num-iterations=10 --raw_bytes");
    assert_matches(lines, "\nstep:  1  loss:  [0-9]\\.[0-9]{5}  grad_norm: [ 0-9]{2}\\.[0-9]{4}  "
                          "memory: +[0-9]+\\.[0-9]{2}GiB"
                          "\\([0-9.]+%\\)  tps: [0-9,]+  tflops: [0-9]+\\.[0-9]{2}  mfu: "
                          "[0-9]+\\.[0-9]{2}%\nstep: 10 ");
    assert_matches(
        lines,
        "\nvalidate step: 10  loss:  [0-9]\\.[0-9]{4}  memory: [^ ]* [^ ]+  tps: [0-9,]+\n$");
    assert_matches(output_of("eval run --data text.txt --sequence_length 20"),
                   "^loss: [0-9]\\.[0-9]{6}\n$");
    assert_matches(output_of("sample run --prompt '--the' --tokens 9 --top_k 3 --temperature 1"),
                   "^--the.{9}\n$");
    assert_contains(run_command("train --out run").err, "already finished");
}

TEST(a_signal_saves_and_the_same_command_resumes_to_the_same_bits) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGKILL};
    const char *endless =
        "train " SMALL_RUN " --out run --num_iterations 1e8 --warmup_ratio 0 --warmdown_ratio 0 "
        "--checkpoint_freq 3 --keep_checkpoints 1e9";
    signal(SIGHUP, SIG_DFL);
    for (int i = 0; i < COUNT_OF(signals); i++) {
        enter_folder_with_text();
        const pid_t child = start_command(endless);
        wait_for_file("run/checkpoints/step-00000003");
        kill(child, signals[i]);
        const outcome stopped = finish_command(child);
        assert_int_equal(stopped.code, signals[i] == SIGKILL ? -SIGKILL : 128 + signals[i]);
        if (signals[i] != SIGKILL)
            assert_contains(stopped.err, "stopped and saved at step");
        int64_t done;
        char line[512];
        assert_ok(checkpoint_before("run", INT64_MAX, &done, &error));
        snprintf(line, sizeof line, "train --out run --num_iterations %d", (int)done + 5);
        output_of(line);
        snprintf(line, sizeof line,
                 "train " SMALL_RUN
                 " --out whole --num_iterations %d --warmup_ratio 0 --warmdown_ratio 0",
                 (int)done + 5);
        output_of(line);
        assert_true(same_contents("run/model.safetensors", "whole/model.safetensors"));
    }
}

TEST(a_failed_write_leaves_the_checkpoints_whole) {
    enter_folder_with_text();
    output_of("train " SMALL_RUN " --out run --num_iterations 10");
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, before.rlim_max});
    const outcome failed = run_command("train --out run --num_iterations 30");
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(failed.code, 1);
    assert_contains(failed.err, "model.safetensors: File too large");
    assert_false(exists("run/checkpoints/.partial"));
    output_of("train --out run");
    assert_true(exists("run/checkpoints/step-00000030"));
}

TEST(a_dry_run_prints_the_size_and_writes_nothing) {
    enter_folder_with_text();
    assert_matches(
        output_of(
            "train --dry_run --out run --n_layer 12 --n_head 6 --model_dim 768 --vocab_size 50304"),
        "^parameters: 162,201,600\nmemory: [23]\\.[0-9] GiB\n$");
    assert_false(exists("run"));
}

TEST(a_file_of_dions_loads_with_one_notice) {
    enter_folder_with_text();
    write_text(
        "dion.yaml",
        "model_dim: 768\nn_layer: 12\nn_head: 6\nsequence_length: 1024\nbatch_size: 1024\n"
        "device_batch_size: 32\nnum_iterations: 3000\nwarmup_ratio: 0.0\nval_tokens: 10485760\n"
        "dp_size: null\nfs_size: null\ntp_size: null\nno_wandb: false\nwandb_project_name: "
        "gpt-train\n"
        "wandb_job_name: null\ndebug: false\nno_compile: false\nno_triton: false\noptimizer: dion\n"
        "scalar_opt: adamw\northo_fraction: 0.5\nmixed_precision: true\nreplicate_mesh_grad_sync: "
        "true\n");
    const outcome done = run_command("train --config dion.yaml " SMALL_RUN
                                     " --checkpoint_dir run --debug --time_optimizer");
    assert_contains(
        done.err,
        "\nthese keys have no effect here: no_wandb, wandb_project_name, no_compile, no_triton\n");
    assert_contains(done.err, "20 steps of 4 x 12 tokens with dion");
    assert_contains(done.err, "ms for the optimizer");
    assert_contains(read_text("run/checkpoints/step-00000020/optimizer.safetensors") + 8,
                    "c_fc.weight.Q\":{\"dtype\":\"BF16\",\"shape\":[16,8]");
    assert_contains(output_of("train --config dion_160m --dry_run"), "162,201,600");
}

TEST(wrong_usage_exits_with_2_and_failure_with_1) {
    enter_folder_with_text();
    assert_refused("trian", 2, "did you mean 'train'?");
    assert_refused("bench", 2, "'bench matmul'");
    assert_refused("train --num_iteration 5", 2, "did you mean 'num_iterations'?");
    assert_refused("train --confg tiny", 2, "did you mean 'config'?");
    assert_refused("train --data text.txt --out run --lr", 2, "--lr needs a value");
    assert_refused("train --data text.txt --out run --lr -1", 2, "lr is '-1'");
    assert_refused("train --data text.txt", 2, "out is not set");
    assert_refused("train --out run", 2, "data is not set");
    assert_refused("train text.txt", 2, "unexpected argument 'text.txt'");
    assert_refused("sample", 2, "usage: orthic sample DIR");
    assert_refused("sample run --temprature 1", 2, "did you mean 'temperature'?");
    assert_refused("eval run", 2, "--data is missing");
    assert_refused("train --data 'no\nbook' --out run", 1, "no?book: No such file");
    assert_refused("sample run", 1, "run does not exist");
}

TEST(help_info_and_the_benchmark_answer) {
    enter_fresh_folder();
    assert_contains(output_of("--help"), "bench matmul");
    assert_contains(output_of("train --help"), "--num_iterations");
    assert_contains(output_of("help sample"), "--temperature 0.8");
    assert_string_equal(output_of("--version"), "orthic " ORTHIC_VERSION "\n");
    assert_contains(output_of("info"), orthic_context_isa(context));
    assert_matches(output_of("info"), "\nint8 peak: [0-9]+ GOP/s\n.*\nint8: .*\nauto: ");
    assert_matches(output_of("bench newton-schulz --single --m 20 --n 50 --batch_size 2 --dtype "
                             "float16 --out ns.svg"),
                   "\n +20 +50 +[0-9.]+ .*x ");
    assert_contains(read_text("ns.svg"), "tuned");
    assert_matches(output_of("bench layer-norm --rows 5 --width 33 --dtype bfloat16 --rms"),
                   "worst backward\n +5 +33 +[0-9.]+ .*% +[0-9.]+ +[0-9.]+\n");
    assert_matches(output_of("bench segment-mm --segments 5 --rows 3 --width 20 --skewed"),
                   "\n +5 +3 +20 skewed +[0-9.]+ ");
    assert_matches(output_of("bench newton-schulz --m 100 --allow_16_bit"),
                   "products\n +100 +100 .* (int16|bfloat16|float32)\n");
    assert_refused("bench newton-schulz --device cuda --allow_16_bit", 2, "is for a CPU");
    assert_refused("bench newton-schulz --single", 2, "--single needs --m");
    assert_refused("bench newton-schulz --grid --plot", 2, "exclude each other");
    assert_matches(output_of("bench matmul --m 50 --k 7"), "\na b +50 +50 +7 +[0-9.]+ ");
}

TEST(the_reference_page_is_the_table_of_settings) {
    enter_fresh_folder();
    assert_contains(read_text(SOURCE_FOLDER "/docs/settings.md"), output_of("info --settings"));
}

TEST(llama_3_has_the_parameters_that_torchtitan_counts) {
    assert_contains(output_of("train --config llama3_8b --dry_run"), "parameters: 8,030,261,248");
    assert_contains(output_of("train --config llama3_debug --dry_run"), "parameters: 6,163,712");
}

TEST(only_a_near_name_is_suggested) {
    enter_fresh_folder();
    assert_refused("sample run --lora_rank 4", 2, "unknown flag 'lora_rank'\n");
    assert_refused("train --dropout_rate 0.1", 2, "unknown key 'dropout_rate'\n");
    assert_refused("train --x 1", 2, "unknown key 'x'\n");
    assert_refused("deploy", 2, "unknown command 'deploy'\n");
    assert_refused("sample run --steps 4", 2, "unknown flag 'steps'\n");
    assert_refused("train --sead 1", 2, "did you mean 'seed'?");
    assert_refused("train --warmup_steps 1", 2, "did you mean 'scheduler.warmup_steps'?");
}

static const char *first_lines(const char *yaml, const char *flags) {
    char line[200];
    write_text("my.yaml", yaml ? yaml : "");
    snprintf(line, sizeof line, "train --dry_run %s %s", yaml ? "--config my.yaml" : "", flags);
    const outcome done = run_command(line);
    assert_int_equal(done.code, 0);
    return done.err;
}

TEST(the_first_lines_say_what_a_file_changed) {
    enter_fresh_folder();
    assert_matches(first_lines("n_layer: 5\nn_head: 2\nmodel_dim: 32\n", "--model_dim 16 --mu 0.5"),
                   "^my.yaml changes these defaults: n_layer 5 \\(not 3\\)\n"
                   "my.yaml omits these keys[^\n]*optimizer dion \\(not normuon\\)[^\n]*lr 0.02 "
                   "\\(not 0.05\\)[^\n]*head_lr_scale 1 \\(not 0.3\\), use_polar");
    assert_null(strstr(first_lines(NULL, "--n_layer 5"), "defaults"));
    assert_null(strstr(first_lines(NULL, "--config tiny"), "defaults"));
}

TEST(a_rate_of_another_optimizer_gets_a_warning) {
    enter_fresh_folder();
    assert_contains(first_lines(NULL, "--optimizer adamw"),
                    "lr is 0.05, which was tuned for normuon; set --lr for adamw");
    assert_contains(first_lines("optimizer: adamw\n", ""), "lr is 0.02, which was tuned for dion");
    assert_contains(first_lines(NULL, "--config small --optimizer lion"), "chose for muon");
    assert_null(strstr(first_lines(NULL, "--optimizer adamw --lr 0.05"), "warning"));
    assert_null(strstr(first_lines(NULL, "--optimizer normuon"), "warning"));
    assert_null(strstr(first_lines("optimizer: adamw\nlr: 0.001\n", ""), "warning"));
    assert_null(strstr(first_lines("n_layer: 1\n", ""), "warning"));
}
