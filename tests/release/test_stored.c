/* The stored runs that were trained on text: on its bytes, and through a tokenizer. */
#include <string.h>

#include "release/stored.h"

static double number_after(const char *text, const char *label) {
    assert_contains(text, label);
    return strtod(strstr(text, label) + strlen(label), NULL);
}

/* The loss of step 8 depends on the optimizer's stored state. */
TEST(runs_of_version_1_are_evaluated_sampled_reported_and_resumed) {
    enter_stored_folder();
    assert_near(number_after(output_of("eval bytes --data notes.jsonl"), "loss: "), 5.771045, 1e-4);
    assert_near(number_after(output_of("eval llama --data notes.jsonl"), "loss: "), 5.791383, 1e-4);
    assert_matches(output_of("sample llama --prompt The --tokens 3"), "^The");
    assert_matches(output_of("report bytes llama"), "\nbytes .* 6 .*\nllama .* 6 ");
    assert_near(number_after(output_of("train --out bytes --data notes.jsonl --num_iterations 8"),
                             "step:  8  loss:"),
                5.70813, 2e-4);
    assert_near(number_after(output_of("train --out llama --data shards --num_iterations 8"),
                             "step:  8  loss:"),
                5.76087, 2e-4);
}

/* The fingerprint would refuse other tokens; the counts show which rules gave them. */
TEST(a_run_goes_on_with_the_tokens_that_it_began_with) {
    static const struct {
        const char *version, *run, *counts;
    } cases[] = {{"version-1", "folder", "499 bytes to train on, and the last 56 held out"},
                 {"version-1", "table", "72 bytes to train on, and the last 8 held out"},
                 {"version-1", "shards", "600 tokens to train on, and 200 held out"},
                 {"version-2", "folder", "308 bytes to train on, and 88 held out"},
                 {"version-2", "table", "54 bytes to train on, and the last 7 held out"},
                 {"version-2", "shards", "200 tokens to train on, and 400 held out"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        enter_fresh_folder();
        shell(text_of("cp -r '" SOURCE_FOLDER "/tests/data/%s/data-runs/'* .", cases[i].version));
        for (int steps = 3; steps <= 5; steps++) { /* then from today's state, and in a branch */
            const outcome done =
                run_command(text_of("train --%s %s --num_iterations %d",
                                    steps < 5 ? "out" : "out branch --from", cases[i].run, steps));
            assert_int_equal(done.code, 0);
            assert_contains(done.err, cases[i].counts);
            assert_null(strstr(done.err, "kept-"));
        }
    }
}

/* Both fingerprints must still come out as they were stored. */
TEST(an_adapter_finds_its_base_and_resumes_on_its_conversations) {
    enter_fresh_folder();
    shell("mkdir moved && cp -r '" SOURCE_FOLDER "/tests/data/version-2/adapter-run/'* moved");
    assert_near(number_after(output_of("eval moved/run --data moved/rows.jsonl"), "loss: "),
                2.056399, 1e-4);
    const outcome done =
        run_command("train --out moved/run --data moved/rows.jsonl --num_iterations 6");
    assert_near(number_after(done.out, "step:  6  loss:"), 2.05701, 2e-4);
    assert_null(strstr(done.err, "kept-"));
}

TEST(a_model_of_the_release_still_scores_a_table_of_prompts_as_text) {
    enter_stored_folder();
    write_text("pairs.csv", "prompt,completion\nHello,there\n");
    assert_contains(run_command("eval llama --data pairs.csv").err, "in windows of 8");
}

TEST(a_model_of_the_release_keeps_its_ids_where_its_tokenizers_class_is_now_refused) {
    enter_stored_folder();
    write_text("llama/tokenizer_config.json", "{\"tokenizer_class\": \"BertTokenizer\"}");
    assert_near(number_after(output_of("eval llama --data notes.jsonl"), "loss: "), 5.791383, 1e-4);
    shell("rm llama/state.json && rm -r llama/checkpoints");
    assert_refused("eval llama --data notes.jsonl", 1, "BertTokenizer");
}
