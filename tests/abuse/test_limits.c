/* Files that are small, but would cost much; and names that would act as markup. */
#include <stdio.h>
#include <string.h>

#include "support/abuse.h"
#include "support/caps.h"

#define STORED SOURCE_FOLDER "/tests/data/version-1/"

TEST(yaml_has_limits) {
    enter_fresh_folder();
    write_repeated("deep.yaml", "lr: ", "[", 1000000, "");
    assert_refused_cheaply("train --config deep.yaml", "nested up to 32 deep");
    write_repeated("long.yaml", "", "# a remark\n", 200000, "");
    assert_refused_cheaply("train --config long.yaml", "there is room for 1.0 MiB");
    write_repeated("wide.yaml", "lr: [", "&a 1,", 100000, "]");
    assert_refused_cheaply("train --config wide.yaml", "up to 4000 keys and values");
    FILE *file = fopen("laughs.yaml", "w");
    assert_non_null(file);
    fputs("a0: &a0 {}\n", file);
    for (int level = 1; level < 4; level++) {
        fprintf(file, "a%d: &a%d\n", level, level);
        for (int i = 0; i < 400; i++)
            fprintf(file, "  k%d: *a%d\n", i, level - 1);
    }
    fclose(file);
    assert_refused_cheaply("train --config laughs.yaml", "aliases expand to over 4000 keys");
}

/* A gzip file of `start`, and then `megabytes` of one byte. Its members simply join. */
static void write_bomb(const char *path, const char *start, const char *byte, int megabytes) {
    char line[512];
    snprintf(
        line, sizeof line,
        "printf '%s' | gzip > %s && head -c 4194304 /dev/zero | tr '\\0' '%s' | gzip -9 > part && "
        "for i in $(seq %d); do cat part; done >> %s",
        start, path, byte, megabytes / 4, path);
    shell(line);
}

TEST(compressed_data_has_limits) {
    static const char *const rows[][2] = {{"a.jsonl.gz", "{\"text\": \""},
                                          {"a.json.gz", "[{\"text\": \""},
                                          {"a.csv.gz", "text\\n\""},
                                          {"a.txt.gz", "a"}};
    enter_fresh_folder();
    shell("cp -r " STORED "llama m");
    for (int i = 0; i < COUNT_OF(rows); i++) {
        char arguments[128];
        write_bomb(rows[i][0], rows[i][1], "a", 1000);
        snprintf(arguments, sizeof arguments, "eval m --text_field text --data %s", rows[i][0]);
        assert_refused_cheaply(arguments, "over 64.0 MiB, which is the limit in a compressed file");
    }
#ifndef __SANITIZE_ADDRESS__ /* it would take too long */
    write_bomb("blank.jsonl.gz", "", "\\n", 1000);
    assert_refused_cheaply("eval m --data blank.jsonl.gz", "expands to over 1000 times its size");
#endif
}

TEST(json_and_its_users_have_limits) {
    enter_fresh_folder();
    shell("cp -r " STORED "llama m");
    write_repeated("deep.jsonl", "{\"text\": ", "[", 1000000, "\n");
    assert_refused_cheaply("eval m --data deep.jsonl", "maximum parsing depth");
    write_repeated("wide.jsonl", "{\"text\": [", "{},", 4000000, "{}]}\n");
    assert_refused_cheaply("eval m --data wide.jsonl",
                           "line 1: the row has over 4,000,000 JSON values");
    assert_refused_cheaply("tokenize --tokenizer wide.jsonl --data deep.jsonl --out s",
                           "over 4,000,000 JSON values");
#ifndef __SANITIZE_ADDRESS__
    write_repeated("costly.jsonl", "{\"text\": [", "{},", 1900000, "{}]}\n");
    assert_refused_cheaply("eval m --data costly.jsonl", "no memory to read or write JSON");
#endif
    shell("sed 's/\"hidden_size\": 4/\"hidden_size\": 1000000/; s/\"vocab_size\": "
          "283/\"vocab_size\": 1000000000/' " STORED "llama/config.json > m/config.json");
    assert_refused_cheaply("sample m", "the weights need");
    shell("cp " STORED "llama/config.json m");
    write_bytes("m/model.safetensors", "\xff\xff\xff\xff\xff\xff\xff\x7f{}", 10);
    assert_refused_cheaply("sample m", "is no safetensors file");
    assert_refused_cheaply("train --config /dev/zero", "there is room for 1.0 MiB");
}

#define LORA "train --init base --data rows.jsonl --out x "
#define TOO_MUCH "needs? [0-9.]+ [MGT]iB of memory, and [0-9.]+ [MGT]iB is available"
#define ON_TEXT "train --data text.txt --out x "

static void copy_with_change(const char *name, const char *change) {
    char line[256];
    snprintf(line, sizeof line, "cp -r base %s && sed '%s' base/config.json > %s/config.json", name,
             change, name);
    shell(line);
}

TEST(a_huge_setting_is_refused_with_its_size_and_the_key_to_lower) {
    static const char *const cases[][2] = {
        {LORA "--lora_rank 1e9", "lora_rank is '1e9'; it must be a whole number from 0 to"},
        {LORA "--batch_size 1e9", "batch_size is '1e9'; it must be a whole number from 1 to"},
        {ON_TEXT "--arch orthic --ngram_order 3 --ngram_rows 1e9", TOO_MUCH "; lower ngram_rows"},
        {ON_TEXT "--vocab_size 1e9", TOO_MUCH "; lower vocab_size"},
        {"generate run --data rows.jsonl --streams 1e9", "streams is 1000000000; .* to 1024"},
        {"train-tokenizer --data text.txt --vocab_size 1e15 --out x",
         "vocab_size is 1000000000000000, but at most [0-9]+ is possible"},
#ifndef __SANITIZE_ADDRESS__ /* these may fit a machine's whole memory */
        {LORA "--lora_rank 1e6", TOO_MUCH "; lower lora_rank"},
        {LORA "--lora_rank 1e5", TOO_MUCH "; lower lora_rank"},
        {LORA "--batch_size 1e6 --device_batch_size 1e6 --device_batch_tokens 1e7",
         TOO_MUCH "; lower device_batch_tokens or device_batch_size"},
        {ON_TEXT "--batch_size 1e6 --device_batch_size 1e6", TOO_MUCH "; lower device_batch_size"},
        {"generate long --data rows.jsonl --tokens 1e18", TOO_MUCH "; lower tokens"},
        {"sample long --tokens 1e18", TOO_MUCH "; lower tokens"},
        {"generate large --data rows.jsonl", TOO_MUCH "; the whole model must fit"},
        {"eval large --data rows.jsonl", TOO_MUCH "; the whole model must fit"},
        {"export large --out x.gguf", TOO_MUCH "; the whole model must fit"},
        {"export large --out x", TOO_MUCH "; the whole model must fit"},
#endif
    };
    enter_fresh_folder();
    write_corpus("text.txt", 6000);
    shell("cp -r " SOURCE_FOLDER "/tests/data/version-2/adapter-run/* .");
    copy_with_change("large", "s/\"intermediate_size\": 16/&00000/; s/\"hidden_size\": 8/&0/");
    copy_with_change("long", "s/embeddings\": 64/embeddings\": 16777216/; s/_heads\": 2/_heads\": "
                             "1/; s/head_dim\": 4/head_dim\": 8/");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_matches(cheap_refusal(cases[i][0]), cases[i][1]);
        assert_false(exists("x") || exists("x.gguf"));
    }
}

#define NAME "<b>&\"\033[31m\xc2\x9b\n\xff"

static void assert_is_plain(const char *text) {
    assert_true(*text && !strchr(text, '\033') && !strstr(text, "\xc2\x9b") &&
                !strstr(text, "\n\xff"));
}

TEST(a_name_stays_text_in_the_terminal_in_json_and_in_svg) {
    enter_fresh_folder();
    write_corpus(NAME ".txt", 3000);
    assert_is_plain(
        run_command("train " SMALL_RUN " --data '" NAME ".txt' --out '" NAME "' --num_iterations 2")
            .err);
    assert_is_plain(run_command("eval '" NAME "' --data '" NAME ".no'").err);
    assert_is_plain(output_of("report '" NAME "' '" NAME "' --plot all.svg"));
    assert_contains(read_text("all.svg"), ">&#60;b&#62;&#38;\"?[31m");
    assert_null(strchr(read_text("all.svg"), '\xff'));
    assert_contains(output_of("report --json '" NAME "'"), "\"<b>&\\\"\\u001B[31m??\\n?\"");
    output_of("train --data '" NAME ".txt' --out '" NAME "' --num_iterations 3");
}
