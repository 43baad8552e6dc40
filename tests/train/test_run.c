/* A run from start to end. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/runs.h"

TEST(every_optimizer_learns) {
    static const char *const runs[] = {
        "optimizer=muon",         "optimizer=normuon",  "optimizer=dion scalar_opt=lion",
        "optimizer=dion2",        "optimizer=nordion2", "optimizer=adamw lr=0.01 max_grad_norm=1",
        "optimizer=lion lr=0.005"};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        char settings[128];
        snprintf(settings, sizeof settings, "num_iterations=150 %s", runs[i]);
        enter_folder_with_text();
        assert_ok(train("run", settings));
        assert_true(report.first_loss > 5 && report.val_loss < 0.6);
    }
}

TEST(the_folder_holds_the_model_the_metrics_and_a_plot) {
    enter_folder_with_text();
    assert_ok(train("a/b", "val_loss_every=4"));
    assert_contains(report.notices, "1 text file: text.txt\ndata: 5,400 bytes to train on");
    assert_contains(report.notices, "--num_iterations 113");
    assert_string_equal(metric_steps("a/b"), "0v 1 4v 5 8v 10 10v");
    assert_true(
        same_contents("a/b/model.safetensors", "a/b/checkpoints/step-00000010/model.safetensors"));
    assert_contains(read_text("a/b/config.json"), "\"n_layer\": 2");
    assert_contains(read_text("a/b/loss.svg"), "</svg>");

    json_t *line =
        json_loads(strchr(read_text("a/b/metrics.jsonl"), '\n'), JSON_DISABLE_EOF_CHECK, NULL);
    double elapsed, loss, lr, tps, memory;
    assert_int_equal(json_unpack(line, "{sF sF sF sF sF}", "elapsed", &elapsed, "loss", &loss, "lr",
                                 &lr, "tps", &tps, "memory_gib", &memory),
                     0);
    json_decref(line);
    assert_near(loss, report.first_loss, 1e-7);
    assert_true(elapsed > 0 && lr == 0.01 && tps > 0 && memory > 0);
}

TEST(the_bits_follow_the_seed_and_not_the_threads) {
    enter_folder_with_text();
    assert_ok(train("one", "model_dim=64 batch_size=20 device_batch_size=20 threads=1"));
    assert_ok(train("three", "model_dim=64 batch_size=20 device_batch_size=20 threads=3"));
    assert_ok(train("other", "model_dim=64 batch_size=20 device_batch_size=20 seed=1"));
    assert_true(same_contents("one/model.safetensors", "three/model.safetensors"));
    assert_false(same_contents("one/model.safetensors", "other/model.safetensors"));
}

/* Wide enough for the optimizer to form teams. */
TEST(a_run_has_the_same_bits_on_16_threads_in_several_cache_domains) {
    static const char *const runs[] = {"optimizer=muon",
                                       "arch=gpt2 optimizer=dion",
                                       "arch=llama precision=int16",
                                       "precision=auto sequence_length=130",
                                       "precision=int8 n_expert=3 n_active_expert=2",
                                       "n_expert=3 n_active_expert=2"};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        enter_folder_with_text();
        setenv("ORTHIC_THREADS_PER_DOMAIN", "6", 1);
        for (int threads = 1; threads <= 16; threads *= 16) {
            char settings[200];
            snprintf(settings, sizeof settings,
                     "model_dim=160 batch_size=20 device_batch_size=20 num_iterations=3 %s "
                     "threads=%d",
                     runs[i], threads);
            assert_ok(train(threads == 1 ? "one" : "many", settings));
        }
        unsetenv("ORTHIC_THREADS_PER_DOMAIN");
        assert_true(same_contents("one/model.safetensors", "many/model.safetensors"));
    }
}

TEST(accumulation_gives_the_losses_of_one_batch) {
    enter_folder_with_text();
    assert_ok(train("whole", "batch_size=7 device_batch_size=7"));
    const run_report whole = report;
    assert_ok(train("parts", "batch_size=7 device_batch_size=3"));
    assert_near(report.first_loss, whole.first_loss, 1e-6);
    assert_near(report.val_loss, whole.val_loss, 1e-3);
}

TEST(every_setting_of_the_optimizer_has_an_effect) {
    static const char *const changes[] = {"lr=0.01",
                                          "embedding_lr_scale=0.123",
                                          "head_lr_scale=0.123",
                                          "mu=0.5",
                                          "beta1=0.5",
                                          "beta2=0.5",
                                          "weight_decay=0.5",
                                          "max_grad_norm=0.1",
                                          "adjust_lr=rms_norm",
                                          "nesterov=false",
                                          "warmup_ratio=0",
                                          "warmdown_ratio=1",
                                          "init_scheme=zero_output",
                                          "epsilon=0.1",
                                          "cautious_wd=true",
                                          "use_polar_express=false",
                                          "mixed_precision=true",
                                          "scalar_opt=lion"};
    enter_folder_with_text();
    assert_ok(train("plain", ""));
    const double plain = report.val_loss;
    for (int i = 0; i < COUNT_OF(changes); i++) {
        assert_ok(train(changes[i], changes[i]));
        assert_true(fabs(report.val_loss - plain) > 1e-5);
    }
}

TEST(the_last_two_checkpoints_the_best_and_the_cooldowns_are_kept) {
    enter_folder_with_text();
    assert_ok(train("run", "checkpoint_freq=1"));
    assert_string_equal(checkpoint_names("run"), "step-00000007 step-00000009 step-00000010");

    /* On this text, what training teaches makes the held-out loss ever worse. */
    char text[1001] = {0};
    memset(text, 'a', 900);
    memset(text + 900, 'b', 100);
    write_text("text.txt", text);
    assert_ok(train("worse", "checkpoint_minutes=1e-12 val_loss_every=2"));
    assert_string_equal(checkpoint_names("worse"),
                        "step-00000002 step-00000007 step-00000009 step-00000010");
    assert_contains(report.notices, "in worse/checkpoints/step-00000002");
}

TEST(a_run_that_diverges_stops_after_ten_bad_steps) {
    enter_folder_with_text();
    assert_fails(train("run", "lr=1e30 num_iterations=100 checkpoint_freq=1"), ORTHIC_NOT_FINITE,
                 "lower lr");
    assert_contains(report.notices, "changed nothing");
    assert_true(report.step > 10 && report.step < 15);
    assert_contains(read_text("run/metrics.jsonl"), "\"grad_norm\": null");
    assert_false(exists("run/model.safetensors"));
}

TEST(shards_are_trained_on_and_their_tokens_checked) {
    enter_fresh_folder();
    write_shard("d/x_train_1.bin", 2, 3000, 300);
    write_shard("d/x_val_0.bin", 2, 500, 300);
    assert_fails(train("run", "data=d vocab_size=299"), ORTHIC_BAD_DATA, "vocab_size is 299");
    assert_ok(train("run", "data=d vocab_size=300 num_iterations=200"));
    assert_contains(report.notices,
                    "x_val_0.bin\ndata: 3,000 tokens to train on, and 500 held out");
    assert_true(report.val_loss < 1);
}

TEST(a_refused_run_creates_nothing) {
    enter_folder_with_text();
    assert_fails(train("run", "sequence_length=5400"), ORTHIC_BAD_DATA, "too short");
    assert_fails(train("run", "n_head=3"), ORTHIC_INVALID, "multiple of 6");
    assert_fails(train("run", "vocab_size=100"), ORTHIC_BAD_DATA, "outside the vocabulary");
    assert_fails(train("run", "model_dim=65536 n_layer=1000"), ORTHIC_NO_MEMORY,
                 "lower model_dim or n_layer");
    assert_fails(train("run", "sequence_length=5000 batch_size=1e6 device_batch_size=1e6"),
                 ORTHIC_NO_MEMORY, "lower device_batch_size");
    assert_fails(train("run", "optimizer=dion2 cautious_wd=true"), ORTHIC_INVALID,
                 "dion2 cannot honour cautious_wd");
    assert_fails(train("run", "replicate_mesh_grad_sync=true"), ORTHIC_INVALID, "it needs dion");
    assert_fails(train("run", "fs_size=2"), ORTHIC_INVALID, "fs_size is 2");
    assert_false(exists("run"));
    assert_fails(train("text.txt/run", ""), ORTHIC_IO, "Not a directory");
}

/* Recomputing turns the packed copies off. A copy that missed an update would change the weights.
 */
TEST(packed_copies_of_the_weights_follow_every_update) {
    enter_folder_with_text();
    assert_ok(train("packed", "batch_size=8 device_batch_size=2 precision=int16"));
    assert_ok(train("plain", "batch_size=8 device_batch_size=2 precision=int16 recompute=true"));
    assert_true(same_contents("packed/model.safetensors", "plain/model.safetensors"));
}
