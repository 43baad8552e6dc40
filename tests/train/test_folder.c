/* A run's folder keeps whatever is the user's, and no more of its own than is asked for. */
#include <string.h>
#include <unistd.h>

#include "orthic/tokenizer.h"
#include "support/abuse.h"
#include "support/command.h"
#include "support/runs.h"

#define STORED SOURCE_FOLDER "/tests/data/version-1/"

TEST(extending_keeps_the_files_that_the_user_replaced) {
    enter_folder_with_text();
    assert_ok(train("run", "arch=llama"));
    shell("cp -r run plain && echo mine > mine && cp mine run/model.safetensors && "
          "cp mine run/loss.svg && echo a remark >> run/metrics.jsonl && cp mine run/notes.txt");
    assert_ok(train("run", "arch=llama num_iterations=12"));
    assert_contains(report.notices, "kept as kept-model.safetensors");
    assert_true(same_contents("run/kept-model.safetensors", "mine") &&
                same_contents("run/kept-loss.svg", "mine") &&
                same_contents("run/notes.txt", "mine"));
    assert_contains(read_text("run/kept-metrics.jsonl"), "a remark");
    assert_ok(train("plain", "arch=llama num_iterations=12"));
    assert_null(strstr(report.notices, "kept-"));
    assert_same_runs("run", "plain");

    shell("ln -sf ../mine run/model.safetensors");
    assert_ok(train("run", "arch=llama num_iterations=14"));
    assert_string_equal(read_text("mine"), "mine\n");
    assert_true(same_contents("run/kept-2-model.safetensors", "mine"));
}

static void write_own_model(int64_t step) {
    if (step == 5)
        write_text("run/config.json", "mine"), write_text("run/loss.svg", "my plot");
}

TEST(the_final_model_replaces_nothing_that_came_meanwhile) {
    enter_folder_with_text();
    write_text("run/tokenizer_config.json", "mine too");
    report.on_progress = write_own_model;
    assert_ok(train("run", "arch=llama"));
    assert_string_equal(read_text("run/kept-config.json"), "mine");
    assert_string_equal(read_text("run/kept-loss.svg"), "my plot");
    assert_string_equal(read_text("run/kept-tokenizer_config.json"), "mine too");
}

TEST(the_plot_of_another_step_is_still_ours) {
    enter_folder_with_text();
    report.stop_at = 4;
    assert_fails(train("run", "checkpoint_freq=2"), ORTHIC_INTERRUPTED, "saved");
    shell("rm -r run/checkpoints/step-00000004");
    assert_ok(train("run", "checkpoint_freq=2"));
    assert_false(exists("run/kept-loss.svg"));
    shell("sed -i s/Loss/Lost/ run/loss.svg && echo mine | tee run/notes > "
          "run/checkpoints/step-00000010/notes");
    assert_ok(train("run", "num_iterations=12"));
    assert_true(exists("run/kept-loss.svg") && exists("run/notes"));
}

TEST(a_checkpoint_that_the_user_touched_is_not_pruned) {
    static const char *const changes[] = {
        "echo mine > run/checkpoints/step-00000002/model.gguf",
        "mkdir run/checkpoints/step-00000002/evals",
        "cp run/checkpoints/step-00000004/model.safetensors run/checkpoints/step-00000002",
        "echo >> run/checkpoints/step-00000002/config.json"};
    for (int i = 0; i < COUNT_OF(changes); i++) {
        enter_folder_with_text();
        report.stop_at = 4;
        assert_fails(train("run", "checkpoint_freq=2"), ORTHIC_INTERRUPTED, "saved");
        shell(changes[i]);
        shell("cp -r run/checkpoints/step-00000002 before");
        assert_ok(train("run", "checkpoint_freq=2"));
        assert_string_equal(checkpoint_names("run"),
                            "kept-step-00000002 step-00000007 step-00000008 step-00000010");
        shell("diff -r before run/checkpoints/kept-step-00000002");
    }
}

TEST(so_is_one_of_the_release_which_has_no_manifest) {
    enter_fresh_folder();
    shell("cp -r " STORED "runs/* . && cp -r unfinished/adamw plain && "
          "echo mine > unfinished/adamw/checkpoints/step-00000005/notes");
    output_of("train --out unfinished/adamw");
    output_of("train --out plain");
    assert_string_equal(checkpoint_names("unfinished/adamw"), "kept-step-00000005 step-00000010");
    assert_string_equal(checkpoint_names("plain"), "step-00000010");
    assert_false(exists("plain/kept-loss.svg"));
}

TEST(extending_archives_the_checkpoints_of_the_cooldown) {
    enter_folder_with_text();
    assert_ok(train("run", "checkpoint_freq=1 keep_checkpoints=99"));
    shell("cp -r run/checkpoints before");
    assert_ok(train("run", "checkpoint_freq=1 keep_checkpoints=99 num_iterations=11"));
    shell("for step in step-00000008 step-00000009; do "
          "diff -r before/$step run/checkpoints/final-00000010/$step || exit 1; done");
    assert_contains(report.notices,
                    "run/checkpoints are results from before the run was made longer");
}

TEST(a_run_may_keep_only_its_final_model) {
    enter_folder_with_text();
    assert_ok(train("all", ""));
    assert_contains(report.notices, "2 checkpoints for training further");
    report.stop_at = 4;
    assert_fails(train("lean", "keep_checkpoints=0 checkpoint_freq=1"), ORTHIC_INTERRUPTED,
                 "saved");
    assert_string_equal(checkpoint_names("lean"), "step-00000004");
    assert_ok(train("lean", ""));
    assert_same_runs("lean", "all");
    assert_true(!exists("lean/checkpoints") && same_contents("lean/loss.svg", "all/loss.svg"));
    assert_fails(train("lean", "num_iterations=20"), ORTHIC_BAD_DATA, "with --init lean");
    assert_ok(train("all", "keep_checkpoints=0"));
    assert_true(!exists("all/checkpoints") && exists("all/model.safetensors"));
}

TEST(checkpoints_stay_while_they_hold_the_only_copy_of_the_model) {
    enter_folder_with_text();
    assert_ok(train("run", ""));
    static const char *const changes[] = {
        "cd run && ln -sf checkpoints/step-00000010/model.safetensors",
        "rm run/model.safetensors && cp run/checkpoints/step-00000007/model.safetensors run"};
    for (int i = 0; i < COUNT_OF(changes); i++) {
        shell(changes[i]);
        assert_fails(train("run", "keep_checkpoints=0"), ORTHIC_INVALID, "so the checkpoints stay");
        assert_string_equal(checkpoint_names("run"), "step-00000007 step-00000010");
    }
    shell("rm run/model.safetensors && cp run/checkpoints/step-00000010/model.safetensors last");
    assert_ok(train("run", "keep_checkpoints=0"));
    assert_true(!exists("run/checkpoints") && same_contents("run/model.safetensors", "last"));
}

TEST(paths_need_not_be_utf8) {
    enter_folder_with_text();
    write_corpus("caf\xe9.txt", 500);
    assert_ok(train("m\xe9", ""));
    static const char *const origins[] = {"init=m\xe9 val_data=caf\xe9.txt",
                                          "from=m\xe9 val_data=caf\xe9.txt num_iterations=20"};
    for (int i = 0; i < COUNT_OF(origins); i++) {
        report.stop_at = 5 + 10 * i;
        assert_fails(train("r\xe9", origins[i]), ORTHIC_INTERRUPTED, "saved");
        shell("cp -r r\xe9 copy");
        assert_ok(train("r\xe9", origins[i]));
        output_of("train --out copy");
        assert_true(same_contents("copy/model.safetensors", "r\xe9/model.safetensors"));
        shell("rm -r copy r\xe9");
    }
}

TEST(a_run_resumes_where_it_was_moved_or_copied_with_its_init) {
    enter_folder_with_text();
    assert_ok(train("a/base", ""));
    report.stop_at = 5;
    assert_fails(train("a/runs/x", "init=a/base"), ORTHIC_INTERRUPTED, "saved");
    shell("cp -r a copied && cp -r a/base other");
    assert_fails(train("a/runs/x", "init=other"), ORTHIC_INVALID, "holds a different run");
    assert_fails(train("a/runs/x", "init=copied/base"), ORTHIC_INVALID, "holds a different run");
    assert_ok(train("copied/runs/x", "init=copied/base"));
    shell("mv a moved");
    assert_ok(train("moved/runs/x", "init=moved/base"));
    assert_same_runs("moved/runs/x", "copied/runs/x");
}

TEST(only_a_real_checkpoints_place_is_refused_as_out) {
    enter_folder_with_text();
    assert_ok(train("my-checkpoints/step-size-test", ""));
    assert_ok(train("checkpoints/step-5", ""));
    assert_fails(train("a/checkpoints/step-00000099", ""), ORTHIC_INVALID, "a checkpoint's place");
}

TEST(the_advice_after_divergence_works_and_eval_refuses_such_a_model) {
#define DIVERGING      \
    "train " SMALL_RUN \
    " --num_iterations 40 --checkpoint_freq 1 --optimizer adamw --lr 1e30 --out run/ "
    enter_folder_with_text();
    const outcome done = run_command(DIVERGING);
    assert_int_equal(done.code, 1);
    assert_contains(done.err, "as by adding --lr 0.002 --out run-2\n");
    output_of(DIVERGING "--lr 0.002 --out run-2");
    shell("printf '\\377\\377\\377\\377' | dd of=run-2/model.safetensors bs=1 conv=notrunc "
          "status=none "
          "seek=$(($(wc -c < run-2/model.safetensors) - 4)) && "
          "sed -i s/orthic_checksum/orthic_checksux/ run-2/model.safetensors");
    const outcome evaluated = run_command("eval run-2 --data text.txt");
    assert_true(evaluated.code == 1 && !*evaluated.out);
    assert_contains(evaluated.err, "the model's output has a NaN or an infinity");
}

static void truncate_shard(int64_t step) {
    if (step == 4)
        assert_int_equal(truncate("ids.bin", 1024), 0);
}

TEST(a_shard_that_is_truncated_meanwhile_ends_the_run_after_saving) {
    enter_fresh_folder();
    write_shard("ids.bin", 2, 30000, 30);
    report.on_progress = truncate_shard;
    assert_fails(train("run", "data=ids.bin vocab_size=30"), ORTHIC_BAD_DATA,
                 "ids.bin: it was truncated; step 4 is saved");
    write_shard("ids.bin", 2, 30000, 30);
    assert_ok(train("run", "data=ids.bin vocab_size=30"));
    assert_contains(report.notices, "resuming from step 4");
}

TEST(a_run_that_could_not_read_its_checkpoints_does_not_start) {
    enter_folder_with_text();
    assert_fails(train("run", "n_expert=1024 n_active_expert=1 n_layer=125 optimizer=adamw"),
                 ORTHIC_INVALID, "at most 499,000 can be read again; lower n_expert or n_layer");
    assert_false(exists("run"));
}

TEST(tokenizing_keeps_the_users_tokenizer_files_and_refuses_wrong_sizes) {
    enter_folder_with_text();
    orthic_tokenizer *tokenizer;
    write_text("shards/tokenizer_config.json", "mine");
    assert_ok(orthic_tokenizer_open(STORED "llama", &tokenizer, &error));
    assert_ok(orthic_tokenize(tokenizer, "text.txt", "shards", NULL, NULL, NULL, &error));
    assert_string_equal(read_text("shards/kept-tokenizer_config.json"), "mine");
    assert_fails(orthic_tokenize(tokenizer, "text.txt", "other",
                                 &(orthic_tokenize_options){.struct_size = 9}, NULL, NULL, &error),
                 ORTHIC_INVALID, "struct_size 9");
    assert_fails(orthic_tokenizer_decode(tokenizer, &(int32_t){0}, -1, &(const char *){0},
                                         &(size_t){0}, &error),
                 ORTHIC_INVALID, "count is -1");
    assert_fails(orthic_tokenizer_encode(tokenizer, "a", (size_t)-1, &(const int32_t *){0},
                                         &(int64_t){0}, &error),
                 ORTHIC_INVALID, "which no text has");
    orthic_tokenizer_close(tokenizer);
}
