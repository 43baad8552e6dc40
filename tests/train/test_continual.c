/* Longer runs and branches, with every optimizer and schedule. */
#include <string.h>

#include "files/files.h"
#include "support/runs.h"

#define INV_SQRT                                                                   \
    "scheduler=inv_sqrt_with_warmup scheduler.t_warmup=2 scheduler.t_scale=96tok " \
    "scheduler.t_cooldown=12sp "

static const char *with(const char *settings, const char *more) {
    char *both = guarded_bytes(512);
    snprintf(both, 512, "%s %s", settings, more);
    return both;
}

TEST(a_longer_run_has_the_bits_of_one_that_was_long_from_the_start) {
    static const char *const optimizers[] = {"optimizer=muon",
                                             "optimizer=normuon mixed_precision=true",
                                             "optimizer=dion scalar_opt=lion",
                                             "optimizer=dion mixed_precision=true",
                                             "optimizer=dion2",
                                             "optimizer=dion3",
                                             "optimizer=adamw",
                                             "optimizer=lion"};
    for (int i = 0; i < COUNT_OF(optimizers); i++) {
        enter_folder_with_text();
        const char *settings = with(INV_SQRT, optimizers[i]);
        assert_ok(train("long", with(settings, "num_iterations=25")));
        assert_ok(train("run", settings));
        assert_ok(train("run", with(settings, "num_iterations=16")));
        assert_ok(train("run", with(settings, "num_iterations=25")));
        assert_contains(report.notices, "resuming from step 13, where the cooldown began");
        assert_true(same_contents("run/model.safetensors", "long/model.safetensors"));
        assert_string_equal(checkpoint_names("run"),
                            "final-00000010 final-00000016 step-00000022 step-00000025");
    }
}

TEST(a_schedule_without_a_cooldown_goes_on_from_the_end_with_its_first_warmup) {
    static const char *const names[] = {"constant_with_warmup", "linear_decay_with_warmup",
                                        "cosine_with_warmup"};
    static const char *const rates[] = {"\"lr\": 0.02,", "\"lr\": 0.00125,",
                                        "\"lr\": 0.000192147196,"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        char settings[128];
        snprintf(settings, sizeof settings, "scheduler.name=%s scheduler.t_warmup=0.4dur",
                 names[i]);
        enter_folder_with_text();
        assert_ok(train("run", settings));
        assert_ok(train("run", with(settings, "num_iterations=20")));
        assert_contains(report.notices, "resuming from step 10,");
        assert_contains(read_text("run/metrics.jsonl"),
                        rates[i]); /* of the last step, after a warmup of 4 */
        assert_string_equal(metric_steps("run"), "1 5 10 10v 15 20 20v");
        assert_true(exists("run/checkpoints/final-00000010/model.safetensors"));
    }
}

TEST(a_run_stopped_in_its_cooldown_can_be_made_longer) {
    enter_folder_with_text();
    assert_ok(train("long", INV_SQRT "num_iterations=20"));
    report.stop_at = 9;
    assert_int_equal(train("run", INV_SQRT), ORTHIC_INTERRUPTED);
    assert_ok(train("run", INV_SQRT "num_iterations=20"));
    assert_true(same_contents("run/model.safetensors", "long/model.safetensors"));
    assert_true(exists("run/checkpoints/stopped-00000009/optimizer.safetensors"));
}

TEST(a_branch_cools_down_like_a_run_of_that_length) {
    enter_folder_with_text();
    assert_ok(train("short", INV_SQRT));
    assert_ok(train("trunk", INV_SQRT "num_iterations=30 checkpoint_freq=5 keep_checkpoints=9"));
    const char *trunk = checkpoint_names("trunk"), *branch = "from=trunk/checkpoints/step-00000005";
    report.stop_at = 6;
    assert_int_equal(train("branch", branch), ORTHIC_INTERRUPTED);
    assert_contains(report.notices, "branching from step 5");
    assert_ok(train("branch", branch));
    assert_true(same_contents("branch/model.safetensors", "short/model.safetensors"));
    assert_string_equal(checkpoint_names("trunk"), trunk);
    assert_fails(train("branch", "from=short"), ORTHIC_INVALID,
                 "trunk/checkpoints/step-00000005, not ");
    assert_ok(train("branch", "from=./trunk/checkpoints/step-00000005/"));
}

TEST(a_branch_may_take_new_data_and_settings_but_not_new_shapes) {
    enter_folder_with_text();
    assert_ok(train("trunk", INV_SQRT "optimizer=dion num_iterations=60"));
    const double trained = report.val_loss;
    write_corpus("more.txt", 9000);
    assert_fails(train("branch", "from=trunk num_iterations=60"), ORTHIC_INVALID,
                 "counts the 60 steps");
    assert_fails(train("branch", "from=trunk optimizer=muon"), ORTHIC_INVALID,
                 "optimizer is muon, but a branch must keep the dion");
    assert_fails(train("branch", "from=trunk ortho_fraction=1"), ORTHIC_INVALID,
                 "ortho_fraction is 1");
    assert_fails(train("branch", "from=nowhere"), ORTHIC_BAD_DATA, "does not exist");
    assert_false(exists("branch"));
    assert_ok(train("branch",
                    "from=trunk data=more.txt num_iterations=62 sequence_length=20 lr=1e-4 "
                    "scheduler=constant_with_warmup scheduler.t_warmup=0"));
    assert_near(report.val_loss, trained, 0.3);
    assert_string_equal(metric_steps("branch"), "62 62v");
}

TEST(a_longer_run_never_replaces_the_only_whole_model) {
    enter_folder_with_text();
    assert_ok(train("run", ""));
    assert_ok(file_copy("run/model.safetensors", "earlier", &error));
    flip_byte("run/checkpoints/step-00000010/model.safetensors", 9);
    assert_fails(train("run", "num_iterations=20"), ORTHIC_BAD_DATA, "move that checkpoint away");
    assert_ok(path_remove("run/checkpoints/step-00000010", &error));
    assert_ok(train("run", "num_iterations=20"));
    assert_true(same_contents("run/checkpoints/final-00000010/model.safetensors", "earlier"));

    flip_byte("run/model.safetensors", 9);
    assert_fails(train("run", "num_iterations=20"), ORTHIC_BAD_DATA, "restores it");
    assert_ok(path_remove("run/model.safetensors", &error));
    assert_ok(train("run", "num_iterations=20"));
    assert_true(
        same_contents("run/model.safetensors", "run/checkpoints/step-00000020/model.safetensors"));
}

TEST(a_decay_fits_after_the_warmup_that_was_kept) {
    const char *settings =
        "scheduler=wsd scheduler.decay_ratio=0.25"; /* its warmup of 200 is cut to 10 */
    enter_folder_with_text();
    assert_ok(train("run", settings));
    assert_ok(train("run", with(settings, "num_iterations=20")));
    assert_contains(strstr(read_text("run/metrics.jsonl"), "{\"step\": 20,"), "\"lr\": 0.004,");
    assert_ok(train("branch", "from=run num_iterations=22 scheduler.t_cooldown=2"));
}

TEST(a_cooldown_that_cannot_run_as_planned_gets_a_warning) {
    enter_folder_with_text();
    assert_ok(train("run", "num_iterations=30"));
    assert_ok(path_remove("run/checkpoints/step-00000021", &error));
    assert_ok(train("run", "num_iterations=32"));
    assert_contains(report.notices, "step 21, where the cooldown began, is gone");
    assert_contains(report.notices, "joins it midway");
    assert_ok(train("capped", INV_SQRT "scheduler.t_max=8"));
    assert_contains(report.notices, "t_max ends the schedule at step 8 of 10");
}
