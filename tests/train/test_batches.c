#include "support/folders.h"
#include "train/batches.h"

TEST(a_pass_takes_each_window_once_in_an_order_of_its_own) {
    const corpus data = {.train_count = 1000};
    const int64_t length = 10, count = sequences_per_epoch(&data, length);
    assert_int_equal(count, 99);
    int64_t repeats = 0;
    for (int64_t pass = 0; pass < 5; pass++) {
        bool seen[99] = {false};
        const int64_t offset = sequence_start(&data, length, 1, pass * count) % length;
        for (int64_t i = pass * count; i < (pass + 1) * count; i++) {
            const int64_t start = sequence_start(&data, length, 1, i);
            assert_true(start % length == offset && start + length < data.train_count &&
                        !seen[start / length]);
            seen[start / length] = true;
            repeats += start / length == sequence_start(&data, length, 1, i + count) / length;
            repeats += start / length == sequence_start(&data, length, 2, i) / length;
        }
    }
    assert_true(repeats < 30);
}

TEST(no_window_reaches_the_held_out_tokens) {
    for (int64_t tokens = 9; tokens < 40; tokens++)
        for (int64_t i = 0; i < 100; i++) {
            const int64_t start = sequence_start(&(corpus){.train_count = tokens}, 8, 0, i);
            assert_true(start >= 0 && start + 8 < tokens);
        }
}

TEST(targets_follow_inputs_whatever_the_size_of_a_batch) {
    enter_fresh_folder();
    write_shard("a.bin", 2, 5000, 5000);
    corpus data;
    tokenizer_files none = {0};
    assert_ok(corpus_open(&(corpus_request){"a.bin", .tokenizer = &none}, &data, &error));
    int32_t inputs[2][21], targets[2][21];
    int64_t cu_seqlens[] = {0, 7, 14, 21};
    for (int i = 0; i < 2; i++) {
        const token_batch batch = {.sequences = i ? 1 : 3,
                                   .cu_seqlens = cu_seqlens,
                                   .inputs = inputs[i],
                                   .targets = targets[i]};
        assert_ok(batch_fill(&data, 5000, 4, i ? 12 : 10, &batch, &error));
    }
    for (int i = 0; i < 21; i++)
        assert_true(inputs[0][i] == inputs[0][i - i % 7] + i % 7 &&
                    targets[0][i] == inputs[0][i] + 1);
    assert_memory_equal(inputs[0] + 14, inputs[1], 7 * sizeof(int32_t));
    corpus_close(&data);
}
