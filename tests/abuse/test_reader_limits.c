/* Conversations, templates, tokenizers and adapters that would cost much; and how the cost of
 * reading grows. test_limits.c has the limits of rows. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "support/abuse.h"
#include "support/caps.h"

#define STORED SOURCE_FOLDER "/tests/data/version-2/adapter-run/"
#define EXCHANGE "{\"role\":\"user\",\"content\":\"a\"},{\"role\":\"assistant\",\"content\":\"b\"}"
#define CALL                                                                                     \
    "{\"role\":\"assistant\",\"tool_calls\":[{\"name\":\"f\"}]},{\"role\":\"tool\",\"content\":" \
    "\"c\"}"
#define PREVIEW "preview --json --rows 0 --init base --data a.jsonl"

static void enter_folder_with_model(void) {
    enter_fresh_folder();
    shell("cp -r " STORED "base " STORED "run . && cp " STORED "rows.jsonl a.jsonl && sed -i.old "
          "'s/\"max_position_embeddings\": 64/\"max_position_embeddings\": 2000000/' "
          "base/config.json");
}

static double seconds_of_children(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return processor_seconds(&usage);
}

TEST(a_template_that_loops_or_grows_is_refused) {
    static const char *const cases[][2] = {
        {"{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "steps"},
        {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "400 levels of nesting"},
        {"{{ 'x' * 10 ** 12 }}", "of memory"},
        {"{% set s = 'x' * 9999 %}{% for a in range(99999) %}{{ s }}{% endfor %}", "of text"}};
    enter_folder_with_model();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("base/chat_template.jinja", cases[i][0]);
        assert_refused_cheaply(PREVIEW, cases[i][1]);
    }
    write_repeated("base/chat_template.jinja", "{{ ", "-", 200000, "1 }}");
    assert_refused_cheaply(PREVIEW, "exceeds the limit");
}

TEST(a_huge_or_deep_conversation_is_refused) {
    enter_folder_with_model();
    write_repeated("a.jsonl", "{\"messages\": [" EXCHANGE "], \"tools\": ", "[", 1000000, "\n");
    assert_refused_cheaply(PREVIEW " --config chat", "maximum parsing depth");
    write_repeated("a.jsonl", "{\"messages\": \"", "[", 1000000, "\"}\n");
    assert_refused_cheaply(PREVIEW, "maximum parsing depth");
    write_repeated("a.jsonl", "{\"completion\": \"b\", \"prompt\": \"", "word ", 400000, "\"}\n");
    assert_refused_cheaply(PREVIEW " --sequence_length 64", "every row of a.jsonl is too long");
#ifndef __SANITIZE_ADDRESS__
    write_repeated("a.jsonl", "{\"completion\": \"b\", \"prompt\": \"", "word ", 6000000, "\"}\n");
    assert_refused_cheaply(PREVIEW " --sequence_length 64", "a.jsonl, line 1: ");
#endif
}

TEST(a_tokenizer_that_would_multiply_its_text_is_refused) {
    static const char step[] = "{\"type\": \"Replace\", \"pattern\": {\"String\": \"a\"}, "
                               "\"content\": \"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\"},";
    static const char end[] = "{\"type\": \"NFC\"}]}, \"model\": {\"type\": \"BPE\", \"vocab\": "
                              "{\"a\": 0}, \"merges\": []}}";
    enter_folder_with_model();
    write_repeated("a.json", "{\"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [", step,
                   7, end);
    assert_refused_cheaply("tokenize --tokenizer a.json --data run/state.json --out s",
                           "could make a text over 1000 times as long");
    write_repeated("base/tokenizer.json", "{\"decoder\": {\"type\": \"Sequence\", \"decoders\": [",
                   step, 7, end);
    shell("sed -i.old 's/\"bytes\"/\"tokenizer\"/' base/config.json");
    assert_refused_cheaply("sample base", "could make a text over 1000 times as long");
}

TEST(an_adapter_of_a_huge_rank_is_refused) {
    enter_folder_with_model();
    shell("sed -i.old 's/\"r\": 2/\"r\": 1000000/' run/adapter_config.json");
    assert_refused_cheaply("sample run --base " STORED "base",
                           "does not fit its base: with r 1,000,000");
}

/* Ten times the input may take 25 times the processor's time, where its square would take 100. */
static void assert_grows_linearly(const char *start, const char *part, int times, const char *end) {
    double seconds[2];
    for (int i = 0; i < 2; i++) {
        write_repeated("a.jsonl", start, part, i ? 10 * times : times, end);
        const double before = seconds_of_children();
        const outcome done = run_capped(PREVIEW " --sequence_length 2000000");
        seconds[i] = seconds_of_children() - before;
        assert_int_equal(done.code, 0);
        assert_null(strstr(done.err, "too long"));
    }
    assert_true(seconds[1] < 25 * (seconds[0] + 0.01));
}

TEST(time_grows_linearly_with_the_rows) {
    enter_folder_with_model();
    assert_grows_linearly("", "{\"messages\": [" EXCHANGE "]}\n", 3000, "");
}

TEST(time_grows_linearly_with_the_turns) {
    enter_folder_with_model();
    assert_grows_linearly("{\"messages\": [", EXCHANGE "," CALL ",", 300, EXCHANGE "]}\n");
}

TEST(a_conversation_of_100000_turns_is_cut_cheaply) {
    enter_folder_with_model();
    write_repeated("a.jsonl", "{\"messages\": [", EXCHANGE ",", 49999, EXCHANGE "]}\n");
    const outcome done = run_capped(PREVIEW " --sequence_length 8192");
    assert_int_equal(done.code, 0);
    assert_contains(done.err, "1 cut");
}
