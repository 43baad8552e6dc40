/* generate.h, on a small model that has learned to name each animal's sound. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "orthic/generate.h"
#include "support/runs.h"

#define ROWS "cat,meow\ndog,woof\ncow,moo\n"
#define CAT "{\"role\": \"user\", \"content\": \"cat\"}"

static orthic_model *model;
static char lines[2048], streamed[64];
static orthic_answer last;

static bool collect(const orthic_answer *answer, void *user) {
    snprintf(lines + strlen(lines), sizeof lines - strlen(lines), "%s\n", answer->row);
    last = *answer;
    return user == NULL;
}

static bool collect_text(const char *text, size_t bytes, void *user) {
    snprintf(streamed + strlen(streamed), sizeof streamed - strlen(streamed), "%.*s|", (int)bytes,
             text);
    return user == NULL;
}

static void open_trained_model(void) {
    static char notices[sizeof report.notices];
    enter_fresh_folder();
    if (!model) {
        write_text("rows.csv", "animal,sound\n" ROWS ROWS ROWS ROWS ROWS ROWS);
        assert_ok(train("run", "data=rows.csv prompt_field=animal completion_field=sound "
                               "model_dim=32 sequence_length=64 num_iterations=120 batch_size=6"));
        assert_ok(orthic_model_open("run", NULL, &model, &error));
        memcpy(notices, report.notices, sizeof notices);
    }
    memcpy(report.notices, notices, sizeof notices);
    lines[0] = streamed[0] = '\0';
}

static orthic_status answer(const char *const *rows, int64_t count,
                            orthic_sample_options sampling) {
    orthic_generate_options options = orthic_generate_defaults();
    sampling.struct_size = sizeof sampling,
    sampling.tokens = sampling.tokens ? sampling.tokens : 20;
    options.sampling = &sampling, lines[0] = '\0';
    return orthic_model_generate_rows(model, rows, count, &options, NULL, collect, NULL, &error);
}

TEST(a_run_ends_with_a_held_out_prompt_and_its_answer) {
    open_trained_model();
    const char *expected = strstr(report.notices, "expected: "),
               *after = strstr(report.notices, "after:    ");
    assert_true(expected && after && !strstr(report.notices, "before:"));
    assert_int_equal(strlen(after), strcspn(expected, "\n"));
    assert_memory_equal(expected + 10, after + 10, strlen(after + 10));
}

TEST(each_form_of_row_keeps_its_text_and_gets_its_output) {
    open_trained_model();
    const char *const rows[] = {
        "\"cat\"", "{\"animal\": \"dog\",\n \"id\": 123456789012345678901, \"p\": 0.10}",
        "{\"messages\": [" CAT ", {\"role\": \"assistant\", \"content\": \"no\"}]}",
        "{\"instruction\": \"cow\", \"output\": \"no\"}"};
    assert_ok(answer(rows, COUNT_OF(rows), (orthic_sample_options){0}));
    assert_string_equal(
        lines,
        "{\"prompt\": \"cat\", \"output\": \"meow\"}\n"
        "{\"animal\": \"dog\", \"id\": 123456789012345678901, \"p\": 0.10, \"output\": \"woof\"}\n"
        "{\"messages\": [" CAT ", {\"role\": \"assistant\", \"content\": \"no\"}], "
        "\"output\": \"meow\"}\n"
        "{\"instruction\": \"cow\", \"original_output\": \"no\", \"output\": \"moo\"}\n");
}

TEST(stops_and_the_limit_end_an_answer) {
    open_trained_model();
    const char *const cat[] = {"\"cat\""};
    assert_ok(answer(cat, 1,
                     (orthic_sample_options){.stop_strings = (const char *[]){"meox", "ow"},
                                             .stop_string_count = 2}));
    assert_contains(lines, "\"me\"}");
    assert_false(last.is_cut);
    assert_ok(
        answer(cat, 1, (orthic_sample_options){.stop_ids = (int32_t[]){'w'}, .stop_id_count = 1}));
    assert_contains(lines, "\"meo\"}");
    assert_ok(answer(cat, 1, (orthic_sample_options){.tokens = 1}));
    assert_true(last.is_cut && strstr(lines, "\"m\"}"));
    assert_ok(answer(cat, 1, (orthic_sample_options){.tokens = 1000, .ignore_eos = true}));
    assert_true(last.is_cut && last.prompt_tokens + last.tokens == 64 + 1);
}

TEST(a_prompt_that_is_too_long_fails_after_the_answers_before_it) {
    open_trained_model();
    const char *const rows[] = {"\"cat\"", "\"a cat, a dog and a cow went into the barn together\"",
                                "\"dog\"", "{\"other\": 1}"};
    assert_fails(answer(rows, 3, (orthic_sample_options){0}), ORTHIC_BAD_DATA,
                 "row 2: the prompt is too long: it has 69 tokens, and the model has 64 positions");
    assert_string_equal(lines, "{\"prompt\": \"cat\", \"output\": \"meow\"}\n");
    assert_fails(answer(rows + 2, 2, (orthic_sample_options){0}), ORTHIC_BAD_DATA,
                 "row 2: it has no 'animal'");
    assert_string_equal(lines, "");
    orthic_generate_options options = orthic_generate_defaults();
    options.skip_bad_rows = true;
    assert_ok(orthic_model_generate_rows(model, rows, 4, &options, NULL, collect, NULL, &error));
    assert_true(last.index == 1 && strstr(lines, "woof"));
    assert_fails(orthic_model_generate_rows(model, rows, 1, NULL, NULL, collect, lines, &error),
                 ORTHIC_INTERRUPTED, "stopped");
}

TEST(chat_holds_back_the_start_of_a_stop_string_and_reuses_its_cache) {
    open_trained_model();
    orthic_sample_options sampling = orthic_sample_defaults();
    orthic_generate_options options = orthic_generate_defaults();
    sampling.temperature = 0, options.sampling = &sampling;
    sampling.stop_strings = (const char *[]){"eox"}, sampling.stop_string_count = 1;
    assert_ok(orthic_model_chat(model, "{\"messages\": [" CAT "]}", &options, NULL, collect_text,
                                collect, NULL, &error));
    assert_string_equal(streamed, "m|eow|");
    const int64_t computed = last.prompt_tokens + last.tokens - 1;
    assert_ok(orthic_model_chat(model,
                                "{\"messages\": [" CAT
                                ", {\"role\": \"assistant\", \"content\": \"meow\"}, " CAT "]}",
                                NULL, NULL, NULL, collect, NULL, &error));
    assert_int_equal(last.cached_tokens, computed);
    assert_fails(
        orthic_model_chat(model, "{\"messages\": []}", NULL, NULL, NULL, collect, NULL, &error),
        ORTHIC_BAD_DATA, "no message to answer");
}

TEST(exact_match_counts_the_right_answers_and_lists_the_confusions) {
    open_trained_model();
    write_text("test.csv",
               "animal,sound\n" ROWS "cow, moo \ncow,meow\ndog,moo\ndog,moo\ncat,meo\n");
    orthic_matches m;
    assert_ok(orthic_model_exact_match(model, "test.csv", NULL, NULL, &m, &error));
    assert_true(m.rows == 8 && m.matches == 4 && m.confusion_count == 3);
    assert_memory_equal(&m.confusions[0], (&(orthic_confusion){"moo", "woof", 2}),
                        sizeof(orthic_confusion));
    write_text("test.csv", "animal,sound\ncat,moo\ndog,meow\n"); /* no label comes twice */
    assert_ok(orthic_model_exact_match(model, "test.csv", NULL, NULL, &m, &error));
    assert_true(m.matches == 0 && m.confusion_count == 0);
    write_text("test.txt", "cat\n");
    assert_fails(orthic_model_exact_match(model, "test.txt", NULL, NULL, &m, &error),
                 ORTHIC_BAD_DATA, "test.txt is plain text");
}

TEST(bits_per_byte_of_a_model_of_bytes_is_its_loss_in_bits) {
    open_trained_model();
    write_text("test.csv", "animal,sound\ncat,moo\n");
    orthic_scores scores;
    assert_ok(orthic_model_score(model, "test.csv", NULL, NULL, &scores, &error));
    assert_true(scores.bytes == 5 && scores.tokens == 5 && scores.loss > 0.1);
    assert_near(scores.bits_per_byte, scores.loss / log(2), 1e-12);
    assert_near(scores.perplexity, exp(scores.loss), 1e-9);
}
