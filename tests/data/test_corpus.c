#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "formats/run_layout.h"
#include "support/corpora.h"

static orthic_status open_data(const char *path, bool raw_bytes) {
    return open_corpus(path, NULL, (text_rules){.raw_bytes = raw_bytes});
}

static int32_t token(int64_t position) {
    int32_t value = -1;
    assert_ok(corpus_read(&data, position, 1, INT32_MAX, &value, &error));
    return value;
}

TEST(every_encoding_gives_the_tokens_of_clean_utf8) {
#define BYTES(literal) {literal, sizeof(literal) - 1}
    static const struct {
        const char *bytes;
        size_t count;
    } files[] = {BYTES("\xc3\xa9\n\xe2\x82\xac\xf0\x9f\x98\x80"),
                 BYTES("\xef\xbb\xbf\xc3\xa9\r\n\xe2\x82\xac\xf0\x9f\x98\x80"),
                 BYTES("\xc3\xa9\r\xe2\x82\xac\xf0\x9f\x98\x80"),
                 BYTES("\xff\xfe\xe9\0\r\0\n\0\xac\x20\x3d\xd8\0\xde"),
                 BYTES("\xfe\xff\0\xe9\0\n\x20\xac\xd8\x3d\xde\0")};
    enter_fresh_folder();
    for (int i = 0; i < COUNT_OF(files); i++) {
        write_bytes("a.txt", files[i].bytes, files[i].count);
        assert_ok(open_data("a.txt", false));
        assert_string_equal(data.tokens->data, files[0].bytes);
        assert_ok(open_data("a.txt", true));
        assert_int_equal(data.count, files[i].count);
    }
}

TEST(a_folder_is_read_in_order_without_what_is_no_text) {
    enter_fresh_folder();
    write_text("books/b.txt", "three ");
    write_text("books/a/z.md", "two ");
    write_text("books/Z", "one ");
    write_text("books/c", "and four");
    write_text("books/.hidden", "no");
    write_text("books/.git/config", "no");
    write_text("books/out/metrics.jsonl", "no");
    write_text("books/other/" RUN_MARKER, "");
    write_text("books/other/metrics.jsonl", "no");
    write_bytes("books/cover.png", "PNG\0\0", 5);
    assert_true(symlink("..", "books/a/loop") == 0 && symlink("gone", "books/broken") == 0);
    assert_ok(open_data("books", false));
    assert_string_equal(data.tokens->data, "one two three and four");
    assert_true(data_files_count(&data.files, READ_FOR_TRAINING, NULL) == 4 &&
                data.train_count == 19);
}

TEST(shards_of_both_formats_form_one_stream) {
    for (int bytes = 2; bytes <= 4; bytes += 2) {
        enter_fresh_folder();
        write_shard("d/web_train_2.bin", bytes, 60, 7);
        write_shard("d/web_train_1.bin", bytes, 40, 100);
        write_shard("d/web_train_15.bin", bytes, 0, 1);
        write_text("d/README", "not tokens");
        assert_ok(open_data("d", false));
        assert_true(data.count == 100 && data.train_count == 90 && !is_text(&data.files));
        assert_int_equal(data.vocab_size, bytes == 2 ? 50304 : 128256);
        int32_t across[4];
        assert_ok(corpus_read(&data, 38, 4, 40, across, &error));
        assert_memory_equal(across, ((int32_t[]){38, 39, 0, 1}), sizeof across);
        assert_fails(corpus_check_vocabulary(&data, 39, &error), ORTHIC_BAD_DATA,
                     "web_train_1.bin has token 39 at position 39");

        const uint64_t without = data.fingerprint;
        write_shard("d/a_val_0.bin", bytes, 25, 100);
        assert_ok(open_data("d", false));
        assert_true(data.count == 125 && data.train_count == 100 && token(124) == 24);
        assert_true(data.fingerprint != without);
    }
}

TEST(a_shard_over_4_gib_is_read) {
    enter_fresh_folder();
    const int32_t count = 1200000000, last = 128255;
    write_shard("big.bin", 4, 1, 1);
    const int file = open("big.bin", O_WRONLY);
    assert_int_equal(pwrite(file, &count, 4, 8), 4);
    assert_int_equal(pwrite(file, &last, 4, 1024 + INT64_C(4) * (count - 1)), 4);
    close(file);
    assert_ok(open_data("big.bin", false));
    assert_true(data.count == count && data.train_count == 1080000000 && token(count - 1) == last);
}

TEST(bad_data_is_named) {
    enter_fresh_folder();
    assert_fails(open_data("nothing.txt", false), ORTHIC_IO, "nothing.txt: No such file");
    assert_fails(open_data(".", false), ORTHIC_BAD_DATA, "no text files, rows or token shards");
    write_text("empty.txt", "");
    assert_fails(open_data("empty.txt", false), ORTHIC_BAD_DATA, "empty.txt is empty");
    write_bytes("a.zip", "PK\0\0", 4);
    assert_fails(open_data("a.zip", false), ORTHIC_BAD_DATA, "neither text, rows nor");
    write_shard("d/x_train_1.bin", 2, 50, 9);
    write_shard("d/x_train_2.bin", 4, 50, 9);
    assert_fails(open_data("d", false), ORTHIC_BAD_DATA, "different formats");
    assert_int_equal(truncate("d/x_train_1.bin", 1100), 0);
    assert_fails(open_data("d", false), ORTHIC_BAD_DATA,
                 "truncated: its header counts 50 tokens, and it holds 38");
    assert_int_equal(truncate("d/x_train_1.bin", 0), 0);
    assert_fails(open_data("d", false), ORTHIC_BAD_DATA, "x_train_1.bin is truncated");
    write_corpus("train.bin", 2000);
    assert_fails(open_data("train.bin", false), ORTHIC_BAD_DATA,
                 "a token shard starts with 20240520");
}

TEST(the_filter_passes_only_whole_characters) {
    utf8_filter filter = {0};
    char out[64] = {0};
    int count = 0;
    for (const char *byte = "a\xe2\x82\xac\xe2\x82z\x80\xed\xa0\xf0\x9f"; *byte; byte++)
        count += utf8_filter_push(&filter, (unsigned char)*byte, out + count);
    assert_string_equal(out, "a\u20ac\ufffdz\ufffd\ufffd\ufffd");
}

TEST(pairs_are_whole_across_the_blocks_of_a_long_file) {
    enum { REPEATS = 200000 };
    static const char unit[] = "\r\0\n\0\x3d\xd8\0\xde"
                               "a"; /* 10 bytes, with its zero */
    char *file = guarded_bytes(2 + REPEATS * sizeof unit);
    file[0] = '\xff', file[1] = '\xfe';
    for (size_t i = 0; i < REPEATS; i++)
        memcpy(file + 2 + i * sizeof unit, unit, sizeof unit);
    enter_fresh_folder();
    write_bytes("a.txt", file, 2 + REPEATS * sizeof unit);
    assert_ok(open_data("a.txt", false));
    assert_int_equal(data.count, 6 * REPEATS);
    for (size_t i = 0; i < REPEATS; i++)
        assert_memory_equal(data.tokens->data + 6 * i,
                            "\n\xf0\x9f\x98\x80"
                            "a",
                            6);
}

TEST(a_second_path_is_held_out_whole) {
    enter_fresh_folder();
    write_text("a.txt", "to train on");
    write_text("b.txt", "held");
    write_shard("c.bin", 2, 50, 9);
    assert_ok(open_corpus("a.txt", "b.txt", (text_rules){0}));
    assert_true(data.train_count == 11 && data.count == 15 && token(11) == 'h');
    assert_fails(open_corpus("c.bin", "b.txt", (text_rules){0}), ORTHIC_INVALID, "set tokenizer");
}
