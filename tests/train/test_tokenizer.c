/* The Python tests compare ids with the package `tokenizers`; these cover the API and its memory.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "orthic/tokenizer.h"
#include "support/runs.h"
#include "tokenizer/tokenizer.h"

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

#define FALLBACK SOURCE_FOLDER "/tests/data/tokenizers/fallback.json"

TEST(tokens_know_their_ends_in_a_text_that_was_normalized) {
    static const char text[] = "ae  e\xcc\x81,xy </s> e e\xc3";
    static const int32_t expected[] = {7, 3, 1, 2, 0, 9, 10, 1};
    static const int64_t expected_ends[] = {2, 4, 7, 7, 10, 15, 19, 20};
    tokenizer_files files = {0};
    text_tokenizer opened;
    tokenizer_memory memory = {0};
    byte_buffer ids = {0}, ends = {0}, back = {0};
    assert_ok(tokenizer_files_read(FALLBACK, &files, &error));
    assert_ok(tokenizer_open(&files, &opened, &error));
    for (int round = 0; round < 2; round++) { /* the second finds its words known */
        ids.count = 0;
        assert_ok(tokenizer_encode_with_ends(&opened, &memory, text, sizeof text - 1, &ids, &ends,
                                             &error));
        assert_true(ids.count == sizeof expected && ends.count == sizeof expected_ends);
        assert_memory_equal(ids.data, expected, sizeof expected);
        assert_memory_equal(ends.data, expected_ends, sizeof expected_ends);
    }
    decoder_state stream = {0};
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_ok(tokenizer_decode(&opened, &memory, &stream, expected[i], &back, &error));
    assert_string_equal(back.data, "ae \xc3\xa9<unk></s>e e");
    assert_ok(tokenizer_decode_end(&opened, &memory, &stream, &back, &error));
    assert_string_equal(back.data, "ae \xc3\xa9<unk></s>e e\xef\xbf\xbd");
    free(ids.data), free(ends.data), free(back.data), free(stream.held.data);
    tokenizer_memory_free(&memory);
    tokenizer_close(&opened);
    tokenizer_files_free(&files);
}

/* `expected` lists the ids, and then the end-of-text token. */
static void check_ids(bool follows_release_0_1, const char *text, const char *expected) {
    tokenizer_files files = {0};
    text_tokenizer opened;
    tokenizer_memory memory = {0};
    byte_buffer ids = {0};
    assert_ok(tokenizer_files_read("t", &files, &error));
    files.follows_release_0_1 = follows_release_0_1;
    assert_ok(tokenizer_open(&files, &opened, &error));
    assert_ok(tokenizer_encode(&opened, &memory, text, (int64_t)strlen(text), &ids, &error));
    char got[200];
    int length = 0;
    for (int64_t at = 0; at < ids.count; at += sizeof(int32_t))
        length += snprintf(got + length, 16, "%d ", *(const int32_t *)(ids.data + at));
    snprintf(got + length, 16, "end %d", opened.end_of_text);
    assert_string_equal(got, expected);
    free(ids.data);
    tokenizer_memory_free(&memory);
    tokenizer_close(&opened);
    tokenizer_files_free(&files);
}

static void write_splitter(const char *pattern) {
    char text[600];
    snprintf(
        text, sizeof text,
        "{\"added_tokens\": [{\"id\": 9, \"content\": \"</s>\", \"special\": true}],"
        " \"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [{\"type\": \"Split\","
        " \"pattern\": {\"Regex\": \"%s\"}, \"behavior\": \"Isolated\"},"
        " {\"type\": \"ByteLevel\", \"use_regex\": false}]}, \"model\": {\"vocab\":"
        " {\"a\": 0, \"s\": 1, \"as\": 2, \"ss\": 3}, \"merges\": [\"a s\", \"s s\"]}}",
        pattern);
    write_text("t/tokenizer.json", text);
}

/* With `true`, the ids are those that the release's `orthic tokenize` wrote. */
TEST(a_run_of_release_0_1_keeps_its_ids) {
    enter_fresh_folder();
    write_splitter("x*");
    check_ids(false, "as</s>", "0 1 4 end 4");
    check_ids(true, "as</s>", "2 9 end 9");
    write_splitter("a(?i)x|s");
    check_ids(false, "ssas", "3 2 end 4");
    check_ids(true, "ssas", "1 1 0 1 end 9");

    write_splitter("x");
    write_text("t/tokenizer_config.json", "{\"split_special_tokens\": true}");
    write_text("t/special_tokens_map.json", "{\"eos_token\": \"<e>\"}");
    write_text("t/added_tokens.json", "{\"sa\": 5}");
    check_ids(false, "sas</s>", "5 3 end 6");
    check_ids(true, "sas</s>", "1 2 9 end 9");

    write_splitter("(?i)ss|\\\\pL");
    write_text("t/tokenizer_config.json",
               "{\"tokenizer_class\": \"Other\", \"eos_token\": \"<e>\"}");
    write_text("t/special_tokens_map.json", "{");
    check_ids(true, "ssas", "3 0 1 end 9");
}

static int allocations_left;

/* jansson 2.14 does not survive a failure to double the buffer of a token. */
static void *allocate_or_fail(size_t bytes) {
    const bool may_double_a_token = bytes >= 32 && (bytes & (bytes - 1)) == 0;
    if (may_double_a_token || --allocations_left != 0)
        return malloc(bytes);
    errno = ENOMEM;
    return NULL;
}

TEST(a_folder_is_converted_whole_or_not_at_all) {
    enter_fresh_folder();
    write_text("t/vocab.json", "{\"a\": 0, \"s\": 1, \"as\": 2}");
    write_text("t/merges.txt", "#version: 0.2\na s\n");
    write_text("t/added_tokens.json", "{\"\\u0000\": 3}");
    write_text("t/special_tokens_map.json", "{\"extra_special_tokens\": [\"<x>\"]}");
    write_text("t/tokenizer_config.json",
               "{\"add_bos_token\": true, \"add_prefix_space\": true, \"x_token\": \"<y>\","
               " \"additional_special_tokens\": [\"<z>\"]}");
    write_text("t/additional_chat_templates/tools.jinja", "tools");
    tokenizer_files whole = {0}, files = {0};
    assert_ok(tokenizer_files_read("t", &whole, &error));
    assert_ok(tokenizer_files_detach(&whole, NULL, &error));
    json_set_alloc_funcs(allocate_or_fail, free);
    for (int failing = 1; allocations_left <= 0; failing++) {
        allocations_left = failing;
        orthic_status status = tokenizer_files_read("t", &files, &error);
        if (status == ORTHIC_OK)
            status = tokenizer_files_detach(&files, NULL, &error);
        if (status != ORTHIC_OK)
            assert_fails(status, ORTHIC_NO_MEMORY, "memory");
        for (int i = 0; status == ORTHIC_OK && i <= FILE_OF_OPTIONS; i++)
            assert_string_equal(files.texts[i].data, whole.texts[i].data);
    }
    json_set_alloc_funcs(malloc, free);
    tokenizer_files_free(&files);
    tokenizer_files_free(&whole);
}

TEST(a_class_puts_all_of_its_steps_in_place_or_fails) {
    static const char *const options[] = {"{\"tokenizer_class\": \"LlamaTokenizer\"}",
                                          "{\"tokenizer_class\": \"GemmaTokenizer\"}",
                                          "{\"tokenizer_class\": \"Qwen2Tokenizer\"}"};
    enter_fresh_folder();
    write_text("t/tokenizer.json", "{\"model\": {\"vocab\": {\"a\": 0}, \"merges\": []}}");
    for (int i = 0; i < COUNT_OF(options); i++) {
        write_text("t/tokenizer_config.json", options[i]);
        tokenizer_files files = {0};
        text_tokenizer whole, opened;
        assert_ok(tokenizer_files_read("t", &files, &error));
        assert_ok(tokenizer_open(&files, &whole, &error));
        json_set_alloc_funcs(allocate_or_fail, free);
        allocations_left = 0;
        for (int failing = 1; allocations_left <= 0; failing++) {
            allocations_left = failing;
            const orthic_status status = tokenizer_open(&files, &opened, &error);
            if (status != ORTHIC_OK)
                assert_fails(status, ORTHIC_NO_MEMORY, "memory");
            else
                assert_true(json_equal(opened.json, whole.json));
            tokenizer_close(&opened);
        }
        json_set_alloc_funcs(malloc, free);
        tokenizer_close(&whole);
        tokenizer_files_free(&files);
    }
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
