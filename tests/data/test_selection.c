/* Which files of a folder are read, and what the user is told of the others. */
#include <unistd.h>

#include "support/abuse.h"
#include "support/corpora.h"

#define ROW(text) "{\"text\": \"" text "\"}\n"

static const text_rules unnamed;

static void write_row(const char *path, const char *text) {
    char row[200];
    snprintf(row, sizeof row, "{\"text\": \"%s\"}\n", text);
    write_text(path, strstr(path, ".json") ? row : text);
}

TEST(a_downloaded_data_set_gives_its_rows_alone) {
    enter_fresh_folder();
    write_text("d/README.md", "---\nlicense: mit\n---\n");
    write_text("d/LICENSE-MIT", "no");
    write_text("d/.gitattributes", "no");
    write_text("d/dataset_infos.json", "{\"default\": {}}");
    write_text("d/labels.json", "[\"a\", \"b\"]");
    write_text("d/vocab.json", "{\"text\": 5}");
    write_text("d/load.py", "no");
    write_text("d/urls.txt", "no");
    write_text("d/data/readme.txt", "no");
    write_text("d/data/a.json", ROW("one"));
    write_text("d/data/b.json", ROW("two"));
    shell("gzip -k d/data/a.json && gzip d/data/b.json && ln -s gone d/link");
    assert_ok(open_corpus("d/", NULL, unnamed));
    assert_trains_on("one\n\ntwo");
    assert_string_equal(
        notices,
        "read for training: 2 documents from the field 'text' of 2 JSON files (gzip) in d/: "
        "data/a.json, data/b.json.gz\n"
        "passed over (hidden): .gitattributes\n"
        "passed over (a broken or circular link, or not a regular file): link\n"
        "passed over (a README, licence or other note on the data): LICENSE-MIT, README.md, "
        "data/readme.txt\n"
        "passed over (metadata, or JSON without rows that have text_field): dataset_infos.json, "
        "labels.json, vocab.json\n"
        "passed over (a script or configuration beside the data): load.py\n"
        "passed over (not in the data set's main format): urls.txt\n"
        "passed over (its uncompressed copy lies beside it): data/a.json.gz\n");
}

TEST(the_main_format_is_not_just_the_largest) {
    enter_fresh_folder();
    write_text("d/README.md", "---\nlanguage: en\n---\n");
    write_text("d/rows.jsonl", ROW("one"));
    write_text("d/urls.txt", "a list of links that is longer than the rows");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_trains_on("one");
    assert_contains(notices, "warning: d/urls.txt is passed over, though it is larger");
    write_text("d/train.txt", "two");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_contains(notices, "main format): rows.jsonl");
    write_text("d/README.md", "---\ntitle: My notes\n---\nlanguage: en\n");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_trains_on("onetwoa list of links that is longer than the rows");
}

TEST(the_hubs_cache_is_read_by_its_snapshot) {
    enter_fresh_folder();
    write_text("hub/set/blobs/12ab", ROW("one"));
    shell("mkdir -p hub/set/snapshots/rev && ln -s ../../blobs/12ab hub/set/snapshots/rev/a.jsonl");
    assert_fails(open_corpus("hub", NULL, unnamed), ORTHIC_BAD_DATA,
                 "twice; name a snapshot, such as hub/set/snapshots/rev");
    assert_ok(open_corpus("hub/set/snapshots/rev", NULL, unnamed));
    assert_trains_on("one");
    write_text("d/snapshots/monday/a.txt", "two");
    assert_ok(open_corpus("d", NULL, unnamed));
}

TEST(notes_and_source_code_are_all_data) {
    enter_fresh_folder();
    static const char *const names[] = {"a/README.md", "eval.c",    "license_plates.txt",
                                        "setup.py",    "test/a.py", "the turing test.txt",
                                        "train/b.c"};
    for (int i = 0; i < COUNT_OF(names); i++)
        write_text(path_join("d", names[i]).text, (char[]){(char)('1' + i), '\0'});
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_trains_on("1234567");
}

TEST(splits_go_by_the_names_of_files_or_folders) {
    static const char *const layouts[][3] = {
        {"train.jsonl", "valid.jsonl", "test.jsonl"},
        {"data/train-00000-of-00001.json", "data/validation-00000-of-00001.json",
         "data/test-0.json"},
        {"en/Train/the test.txt", "en/dev/0.txt", "en/testing/0.txt"},
        {"wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"},
        {"corpus.txt", "val.txt", "eval.txt"},
        {"train.en", "valid.en", "test_01.md"},
        {"train_test_split/x_train.jsonl", "train_test_split/x_dev.jsonl",
         "train_test_split/test.jsonl"}};
    static const char *const texts[] = {"train", "valid", "test"};
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        enter_fresh_folder();
        for (int split = 0; split < 3; split++)
            write_row(path_join("d", layouts[i][split]).text, texts[split]);
        assert_ok(open_corpus("d", NULL, unnamed));
        assert_trains_on("train");
        assert_holds_out("valid");
        assert_true(data.train_count == 5 && data.count == 10 && !strstr(notices, "warning"));
        assert_contains(strstr(notices, "passed over (the test split): "), layouts[i][2]);

        write_text("other.txt", "other");
        assert_ok(open_corpus("d", "other.txt", unnamed));
        assert_trains_on("train");
        assert_holds_out("other");
        assert_ok(open_corpus(NULL, "d", unnamed));
        assert_holds_out("valid");
        assert_int_equal(unlink(path_join("d", layouts[i][1]).text), 0);
        assert_ok(open_corpus(NULL, "d", unnamed));
        assert_holds_out("test");
    }
}

TEST(a_name_that_may_be_meant_otherwise_gets_a_warning) {
    static const char *const cases[][4] = {
        {"wiki.jsonl", "dev-to-articles.jsonl", "a.jsonl",
         "puts d/dev-to-articles.jsonl in the valid"},
        {"train.jsonl", "train_without_test.jsonl", "a.jsonl",
         "d/train_without_test.jsonl in the test"},
        {"train.de", "valid.de", "codes", "d/valid.de is not taken for a held-out split"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        enter_fresh_folder();
        for (int file = 0; file < 3; file++)
            write_row(path_join("d", cases[i][file]).text, "text");
        assert_ok(open_corpus("d", NULL, unnamed));
        assert_contains(strstr(notices, "warning"), cases[i][3]);
    }
    write_text("d/dev.json", "{\"data\": [1, 2]}");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_contains(notices, "d/dev.json is named like a split, but has no rows");
}

TEST(an_empty_validation_split_is_like_none) {
    enter_fresh_folder();
    write_text("d/train.jsonl", ROW("ten tokens"));
    write_text("d/valid.jsonl", "");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_true(data.train_count == 9 && data.count == 10);
    assert_contains(notices, "warning: the validation split of d is empty");
}

TEST(shards_have_splits_too) {
    enter_fresh_folder();
    write_shard("d/train/test_train_000001.bin", 2, 100, 9);
    write_shard("d/train/test_val_000000.bin", 2, 20, 9);
    write_shard("d/valid/data_train_000001.bin", 2, 3, 9);
    write_shard("d/test/data_train_000001.bin", 2, 4000, 9);
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_true(data.train_count == 100 && data.count == 123);
}

TEST(held_out_data_alone_is_never_trained_on_in_silence) {
    enter_fresh_folder();
    write_text("d/test.jsonl", ROW("test"));
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_contains(notices, "warning: d holds only a test split, which is trained on");
    write_text("d/dev.jsonl", ROW("valid"));
    assert_fails(open_corpus("d", NULL, unnamed), ORTHIC_BAD_DATA, "no train split");
}

TEST(data_that_cannot_be_read_is_not_replaced_by_what_lies_beside_it) {
    enter_fresh_folder();
    write_text("d/README.md", "A card");
    write_bytes("d/data.zip", "PK\3\4\0\0 and much more", 20);
    assert_fails(open_corpus("d", NULL, unnamed), ORTHIC_BAD_DATA, "data.zip is binary");
    write_text("d/urls.txt", "a link");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_contains(notices, "warning: d/data.zip is passed over, though it is larger");
    write_text("d/test.json.gz", "version https://git-lfs.github.com/spec/v1\n");
    assert_ok(open_corpus("d", NULL, unnamed));
    shell("mv d/test.json.gz d/train.json.gz");
    assert_fails(open_corpus("d", NULL, unnamed), ORTHIC_BAD_DATA, "train.json.gz is a Git LFS");
    write_bytes("a.arrow", "\xff\xff\xff\xff\0\0", 6);
    assert_fails(open_corpus("a.arrow", NULL, unnamed), ORTHIC_BAD_DATA, "to_parquet");
    write_text("e/part.json", "{\"body\": \"a\"}\n{\"body\": \"b\"}\n");
    assert_fails(open_corpus("e", NULL, unnamed), ORTHIC_BAD_DATA, "one of its keys: 'body'");
}

TEST(json_is_rows_under_any_name_or_else_there_is_a_warning) {
    enter_fresh_folder();
    write_text("d/a.log", ROW("one"));
    write_text("d/b", "[" ROW("two") "]");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_trains_on("one\n\ntwo");
    write_text("d/c.txt", ROW("three"));
    write_text("d/e.log", "{\"body\": \"four\"}\n");
    assert_ok(open_corpus("d", NULL, unnamed));
    assert_contains(notices, "warning: d/c.txt looks like JSON, but is read as plain text");
    assert_contains(notices, "warning: d/e.log looks like JSON, but is read as plain text");
}

TEST(shards_in_subfolders_bring_their_tokenizers) {
    enter_fresh_folder();
    shell("mkdir d && cp -r " SOURCE_FOLDER "/tests/data/version-1/shards d/a && cp -r d/a d/b");
    tokenizer_files found = {0};
    const corpus_request request = {
        .path = "d", .stream = {{.text_field = "text"}, context}, .tokenizer = &found};
    corpus_close(&data);
    assert_ok(corpus_open(&request, &data, &error));
    assert_string_equal(found.path.text, "d/a/tokenizer.json");
    tokenizer_files_free(&found);
    write_text("d/b/tokenizer.json", "{\"model\": {\"vocab\": {\"a\": 0}}}");
    assert_fails(open_corpus("d", NULL, unnamed), ORTHIC_INVALID,
                 "d/a/tokenizer.json and d/b/tokenizer.json have different vocabularies");
}
