/* Evaluating and sampling a stored model. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/runs.h"

static orthic_model *model;
static char text[1024];

static void open_model(const char *path) {
    orthic_model_close(model);
    assert_ok(orthic_model_open(path, NULL, &model, &error));
}

static bool collect(const char *piece, size_t bytes, void *user) {
    strncat(user, piece, bytes);
    return true;
}

static orthic_status sample(const char *prompt, int64_t tokens, double temperature, uint64_t seed) {
    const orthic_sample_options options = {sizeof options, tokens, temperature, 0, seed};
    text[0] = '\0';
    return orthic_model_sample(model, prompt, &options, collect, text, &error);
}

static double loss_on(const char *data) {
    double loss = NAN;
    assert_ok(orthic_model_evaluate(model, data, NULL, NULL, &loss, &error));
    return loss;
}

TEST(evaluation_of_the_held_out_text_is_the_last_validation) {
    enter_folder_with_text();
    assert_ok(train("run", "val_loss_every=3 val_sample_tokens=24"));
    write_text("tail.txt", read_text("text.txt") + 5400);
    open_model("run");
    assert_near(loss_on("tail.txt"), report.val_loss, 1e-6);
    open_model("run/checkpoints/step-00000007");
    assert_true(loss_on("tail.txt") > report.val_loss);
    write_text("one.txt", "a");
    assert_fails(orthic_model_evaluate(model, "one.txt", NULL, NULL, &(double){0}, &error),
                 ORTHIC_BAD_DATA, "two tokens");
}

TEST(an_unfinished_run_opens_at_its_newest_checkpoint) {
    enter_folder_with_text();
    report.stop_at = 8;
    assert_int_equal(train("run", ""), ORTHIC_INTERRUPTED);
    open_model("run");
    const double newest = loss_on("text.txt");
    open_model("run/checkpoints/step-00000008/model.safetensors");
    assert_true(loss_on("text.txt") == newest);
    orthic_model *none;
    assert_fails(orthic_model_open(".", NULL, &none, &error), ORTHIC_BAD_DATA,
                 "no model.safetensors");
    assert_fails(orthic_model_open("gone", NULL, &none, &error), ORTHIC_IO, "gone does not exist");
}

TEST(samples_continue_the_prompt_and_follow_the_seed) {
    enter_folder_with_text();
    assert_ok(train("run", "num_iterations=150"));
    open_model("run");
    assert_ok(
        sample("the cat sleeps a dog sleeps the cat runs", 7, 0, 0)); /* longer than the window */
    assert_string_equal(text, " home.\n");
    char first[sizeof text];
    assert_ok(sample(NULL, 200, 0.7, 1));
    memcpy(first, text, sizeof text);
    assert_contains(first + 100, "sleeps ");
    assert_ok(sample("", 200, 0.7, 1));
    assert_string_equal(text, first);
    assert_ok(sample("", 200, 0.7, 2));
    assert_true(strcmp(text, first) != 0);
    assert_fails(sample("", 5, -1, 0), ORTHIC_INVALID, "temperature is -1");
}

TEST(a_model_of_shards_samples_token_ids) {
    enter_folder_with_text();
    write_shard("a.bin", 2, 3000, 20);
    assert_ok(train("run", "data=a.bin vocab_size=300 num_iterations=100"));
    open_model("run");
    assert_ok(sample("15, 16", 30, 0, 0));
    assert_string_equal(
        text, " 17 18 19 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 0 1 2 3 4 5 6");
    assert_fails(sample("Once", 5, 0, 0), ORTHIC_INVALID, "must be token ids");
    assert_fails(sample("300", 5, 0, 0), ORTHIC_INVALID, "outside the vocabulary");
    assert_fails(orthic_model_evaluate(model, "text.txt", NULL, NULL, &(double){0}, &error),
                 ORTHIC_BAD_DATA, "takes only token shards");
}
