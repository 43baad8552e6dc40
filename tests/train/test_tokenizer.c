/* The Python tests compare ids with the package `tokenizers`; these cover the API and its memory.
 */
#include <string.h>

#include "orthic/tokenizer.h"
#include "support/runs.h"

static void write_tokenizer(void) {
    write_text(
        "t/tokenizer.json",
        "{\"added_tokens\": [{\"id\": 8, \"content\": \"</s>\", \"special\": true}],"
        " \"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"model\": {\"type\": \"BPE\", \"vocab\":"
        " {\"a\": 0, \"e\": 1, \"\u0120\": 2, \"ae\": 3, \"\u0120ae\": 4, \"\u00c3\": 5, "
        "\"\u00a9\": 6,"
        " \"aa\": 7}, \"merges\": [\"a e\", [\"\u0120\", \"ae\"], \"a a\"]}}");
}

TEST(ids_follow_the_ranks_and_lead_back_to_the_bytes) {
    static const char text[] = "aaae ae</s>\xc3\xa9\xc3 ";
    static const int32_t expected[] = {7, 3, 4, 8, 5, 6, 5, 2};
    enter_fresh_folder();
    write_tokenizer();
    orthic_tokenizer *tokenizer;
    const int32_t *ids;
    const char *back;
    int64_t count;
    size_t bytes;
    assert_ok(orthic_tokenizer_open("t", &tokenizer, &error));
    for (int round = 0; round < 2; round++) { /* the second finds its words known */
        assert_ok(orthic_tokenizer_encode(tokenizer, text, strlen(text), &ids, &count, &error));
        assert_int_equal(count, COUNT_OF(expected));
        assert_memory_equal(ids, expected, sizeof expected);
    }
    assert_ok(orthic_tokenizer_decode(tokenizer, ids, count, &back, &bytes, &error));
    assert_string_equal(back, text);
    assert_fails(orthic_tokenizer_decode(tokenizer, &(int32_t){9}, 1, &back, &bytes, &error),
                 ORTHIC_INVALID, "has 9 tokens");

    enum { LONG = 1 << 20 };
    assert_ok(orthic_tokenizer_encode(tokenizer, memset(guarded_bytes(LONG), 'a', LONG), LONG, &ids,
                                      &count, &error));
    assert_true(count == LONG / 2 && ids[count - 1] == 7);
    orthic_tokenizer_close(tokenizer);
}

static bool check_characters(const char *text, size_t bytes, void *count) {
    assert_true(bytes > 0 && text[bytes - 1] != '\xc3' && text[0] != '\xa9');
    *(int *)count += 1;
    return true;
}

static int pieces_sampled(const char *run, bool ignore_eos) {
    orthic_sample_options options = orthic_sample_defaults();
    options.temperature = 100, options.ignore_eos = ignore_eos;
    orthic_model *model;
    int count = 0;
    assert_ok(orthic_model_open(run, NULL, &model, &error));
    assert_ok(orthic_model_sample(model, "ae", &options, check_characters, &count, &error));
    orthic_model_close(model);
    return count;
}

TEST(shards_bring_their_tokenizer_to_a_run_and_that_to_the_next) {
    enter_folder_with_text();
    write_tokenizer();
    orthic_tokenizer *tokenizer;
    assert_ok(orthic_tokenizer_open("t/tokenizer.json", &tokenizer, &error));
    assert_ok(orthic_tokenize(tokenizer, "text.txt", "shards", NULL, NULL, NULL, &error));
    orthic_tokenizer_close(tokenizer);
    assert_ok(train("first", "data=shards arch=gpt2"));
    const double first_loss = report.first_loss;
    assert_ok(train("second", "init=first"));
    assert_contains(report.notices, "vocab_size 9");
    assert_true(report.first_loss < first_loss);
    assert_true(pieces_sampled("second", true) > 400 && pieces_sampled("second", false) < 100);
    assert_fails(train("third", "tokenizer=t vocab_size=8"), ORTHIC_INVALID, "has 9 tokens");
    assert_fails(train("third", "arch=gpt2 n_kv_head=1"), ORTHIC_INVALID, "arch gpt2 has no such");
}
