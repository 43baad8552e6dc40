/* What `int8` and `auto` come to in a run, and what it says and stores about that. */
#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"
#include "support/runs.h"

#define WIDE \
    "model_dim=256 n_layer=1 sequence_length=128 batch_size=8 device_batch_size=8 val_tokens=128 "
#define BRIEF WIDE "optimizer=adamw lr=0.001 num_iterations=2 "

static void enter_folder_if_int8_is_fast(void) {
    if (microkernel_of(context, FORMAT_INT8)->speedup <= 1) {
        print_message("this processor has no products of bytes\n");
        skip();
    }
    enter_folder_with_text();
}

TEST(auto_says_and_stores_what_it_chose) {
    enter_folder_if_int8_is_fast();
    assert_ok(train("wide", BRIEF "precision=auto"));
    assert_contains(report.notices, "precision auto: linear layers in int8 with ");
    assert_contains(report.notices, " for head.dx; attention in ");
    assert_null(strstr(report.notices, "up.y"));
    assert_contains(read_text("wide/state.json"), "\"arithmetic\": \"linear layers in int8 with ");
    assert_ok(train("mixed", BRIEF "precision=auto ffn_dim=8"));
    assert_contains(report.notices, "float32 for up.y up.dx up.dW down.y down.dx down.dW");
}

TEST(auto_is_float32_for_a_model_too_small_to_gain) {
    enter_folder_with_text();
    assert_ok(train("plain", ""));
    assert_null(strstr(report.notices, "--precision auto"));
    assert_null(strstr(read_text("plain/state.json"), "arithmetic"));
    assert_ok(train("auto", "precision=auto"));
    assert_contains(report.notices, "linear layers in float32");
    assert_true(same_contents("auto/model.safetensors", "plain/model.safetensors"));
}

TEST(int8_says_when_it_is_slower) {
    enter_folder_with_text();
    setenv("ORTHIC_ISA", "scalar", 1);
    assert_ok(train("run", "precision=int8"));
    unsetenv("ORTHIC_ISA");
    assert_contains(report.notices, "(slower than float32)");
}

TEST(a_float32_run_says_when_auto_would_be_much_faster) {
    enter_folder_if_int8_is_fast();
    assert_ok(train("run", BRIEF "model_dim=512"));
    assert_contains(report.notices, "--precision auto would train this model much faster");
}

TEST(a_run_resumes_to_the_same_bits_and_on_another_processor_with_a_notice) {
    enter_folder_if_int8_is_fast();
    assert_ok(train("whole", BRIEF "precision=auto"));
    for (int moves = 0; moves < 2; moves++) {
        const char *run = moves ? "moved" : "stayed";
        report.stop_at = 1;
        assert_fails(train(run, BRIEF "precision=auto"), ORTHIC_INTERRUPTED, "resumes");
        if (moves)
            setenv("ORTHIC_ISA", "scalar", 1);
        assert_ok(train(run, BRIEF));
        unsetenv("ORTHIC_ISA");
        assert_int_equal(strstr(report.notices, "it was: linear layers in int8") != NULL, moves);
    }
    assert_true(same_contents("stayed/model.safetensors", "whole/model.safetensors"));
    assert_contains(read_text("moved/state.json"), "linear layers in float32");
}
