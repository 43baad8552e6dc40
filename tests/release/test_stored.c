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
