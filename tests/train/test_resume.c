/* Runs that stop and go on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files/files.h"
#include "support/runs.h"

static void stop_at(const char *out, int64_t step, const char *changes) {
    report.stop_at = step;
    assert_fails(train(out, changes), ORTHIC_INTERRUPTED, "the same command resumes");
}

TEST(a_stop_at_any_moment_leads_to_the_same_bits_and_metrics) {
    const char *settings = "device_batch_size=3 val_loss_every=5 val_tokens=60";
    enter_folder_with_text();
    assert_ok(train("whole", settings));
    for (int moment = 0; moment < 20;
         moment++) { /* between steps, within them, and in validations */
        assert_ok(path_remove("broken", &error));
        report.checks_before_stop = moment % 2;
        stop_at("broken", 1 + moment / 2, settings);
        assert_false(exists("broken/model.safetensors"));
        assert_ok(train("broken", settings));
        assert_contains(report.notices, "resuming from step");
        assert_true(same_contents("broken/model.safetensors", "whole/model.safetensors"));
        assert_true(same_contents("broken/checkpoints/step-00000010/optimizer.safetensors",
                                  "whole/checkpoints/step-00000010/optimizer.safetensors"));
        assert_string_equal(metric_steps("broken"), metric_steps("whole"));
    }
}

TEST(a_mixture_resumes_on_other_threads_and_reports_its_load) {
    enter_folder_with_text();
    assert_ok(train("whole", "n_expert=3 n_active_expert=2 ffn_dim=200 threads=1"));
    stop_at("broken", 4, "n_expert=3 n_active_expert=2 ffn_dim=200 threads=3");
    assert_fails(train("broken", "n_active_expert=1"), ORTHIC_INVALID, "n_active_expert");
    assert_ok(train("broken", "threads=2"));
    assert_true(same_contents("broken/model.safetensors", "whole/model.safetensors"));
    double load[3];
    const char *logged = strstr(read_text("whole/metrics.jsonl"), "\"expert_load\"");
    assert_non_null(logged);
    char *next = strchr(logged, '[');
    for (int i = 0; i < 3; i++)
        load[i] = strtod(next + 1, &next);
    assert_near(load[0] + load[1] + load[2], 1, 1e-5);
    assert_int_equal(*next, ']');
    assert_fails(train("other", "n_expert=3"), ORTHIC_INVALID, "n_active_expert is 0");
}

TEST(sparse_tables_and_averages_resume_and_go_on_to_the_same_bits) {
    enter_folder_with_text();
    assert_ok(train("whole", ALL_PARTS "mixed_precision=true threads=1"));
    stop_at("broken", 2, ALL_PARTS "mixed_precision=true threads=3");
    stop_at("broken", 7, "");
    assert_ok(train("broken", ""));
    assert_true(same_contents("broken/model.safetensors", "whole/model.safetensors"));

    assert_ok(train("long", ALL_PARTS "warmup_ratio=0 num_iterations=30"));
    assert_ok(train("extended", ALL_PARTS "warmup_ratio=0"));
    assert_ok(train("extended", "warmup_ratio=0 num_iterations=30"));
    assert_true(same_contents("extended/model.safetensors", "long/model.safetensors"));
}

TEST(what_a_crash_leaves_is_cleared_away) {
    enter_folder_with_text();
    assert_ok(train("whole", "log_every=1"));
    stop_at("run", 9, "log_every=1");
    assert_int_equal(rename("run/checkpoints/step-00000009", "run/checkpoints/.partial"), 0);
    FILE *metrics = fopen("run/metrics.jsonl", "a");
    fputs("{\"step\": 1", metrics);
    fclose(metrics);
    assert_ok(train("run", "log_every=1"));
    assert_contains(report.notices, "resuming from step 7");
    assert_true(same_contents("run/model.safetensors", "whole/model.safetensors"));
    assert_string_equal(metric_steps("run"), metric_steps("whole"));
    assert_string_equal(checkpoint_names("run"), checkpoint_names("whole"));
}

TEST(a_finished_run_changes_nothing_and_says_so) {
    enter_folder_with_text();
    assert_ok(train("run", ""));
    const char *metrics = read_text("run/metrics.jsonl");
    assert_ok(train("run", ""));
    assert_contains(report.notices, "already finished");
    assert_string_equal(read_text("run/metrics.jsonl"), metrics);
    assert_ok(path_remove("run/checkpoints", &error));
    assert_ok(train("run", ""));
    assert_fails(train("run", "num_iterations=20"), ORTHIC_BAD_DATA, "step-00000010 is missing");
    assert_true(exists("run/model.safetensors"));
}

TEST(a_longer_run_goes_on_from_the_cooldown_and_keeps_the_earlier_model) {
    enter_folder_with_text();
    assert_ok(train("long", "num_iterations=20 warmup_ratio=0.1"));
    assert_ok(train("run", ""));
    assert_ok(file_copy("run/model.safetensors", "earlier", &error));
    assert_ok(train("run", "num_iterations=20"));
    assert_contains(report.notices, "resuming from step 7, where the cooldown began");
    assert_true(same_contents("run/model.safetensors", "long/model.safetensors"));
    assert_string_equal(metric_steps("run"), metric_steps("long"));
    assert_true(same_contents("run/checkpoints/final-00000010/model.safetensors", "earlier"));
    assert_string_equal(metric_steps("run/checkpoints/final-00000010"), "1 5 10 10v");
    assert_fails(train("run", "num_iterations=19"), ORTHIC_INVALID, "has done 20 steps already");
}

TEST(another_run_or_other_data_is_refused_by_name) {
    enter_folder_with_text();
    stop_at("run", 3, "");
    const char *state_text = read_text("run/checkpoints/step-00000003/state.json");
    assert_fails(train("run", "n_layer=3"), ORTHIC_INVALID, "its n_layer is 2, not 3");
    assert_fails(train("run", "lr=0.03"), ORTHIC_INVALID, "its lr is 0.02, not 0.03");
    assert_fails(train("run/checkpoints/step-00000003", ""), ORTHIC_INVALID, "is a checkpoint");
    flip_byte("text.txt", 3000);
    assert_fails(train("run", ""), ORTHIC_INVALID,
                 "the data text.txt is not what the run in run trained on");
    assert_string_equal(read_text("run/checkpoints/step-00000003/state.json"), state_text);

    write_text("theirs/model.safetensors", "someone's weights");
    assert_fails(train("theirs", ""), ORTHIC_INVALID, "different model");
    assert_string_equal(read_text("theirs/model.safetensors"), "someone's weights");
}

TEST(a_damaged_checkpoint_is_refused_and_nothing_is_harmed) {
    static const char *const files[] = {"model.safetensors", "optimizer.safetensors", "state.json",
                                        "config.json"};
    enter_folder_with_text();
    stop_at("run", 9, "");
    const char *metrics = read_text("run/metrics.jsonl");
    for (int i = 0; i < COUNT_OF(files); i++) {
        const path_text path = path_join("run/checkpoints/step-00000009", files[i]);
        const long offset = i >= 2 ? 6 : 29; /* in the tensors, or in the last value */
        flip_byte(path.text, offset);
        assert_int_equal(train("run", ""), ORTHIC_BAD_DATA);
        assert_contains(error.message, "step-00000009");
        assert_contains(error.message, files[i]);
        assert_contains(error.message, "to go on from step 7");
        flip_byte(path.text, offset);
    }
    assert_string_equal(read_text("run/metrics.jsonl"), metrics);
    assert_ok(train("run", ""));
}

static void intrude(int64_t step) {
    const run_report outer = report;
    if (step == 2)
        assert_fails(train("run", ""), ORTHIC_BUSY, "another run holds run");
    report = outer;
}

TEST(a_folder_has_one_run_at_a_time) {
    enter_folder_with_text();
    report.on_progress = intrude;
    assert_ok(train("run", ""));
    assert_int_equal(report.step, 10);
}
