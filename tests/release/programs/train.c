/* Calls every function of liborthic-train. */
#include <orthic/tokenizer.h>
#include <orthic/train.h>
#include <unistd.h>

#include "program.h"

#define STORED SOURCE_FOLDER "/tests/data/version-1/"

typedef struct {
    int64_t stop_at;
    orthic_event last[ORTHIC_EVENT_VALIDATION + 1];
} observer;

static void on_event(const orthic_event *event, void *user) {
    if (event->kind == ORTHIC_EVENT_NOTICE)
        CHECK(strlen(event->message) > 0);
    if (event->kind <= ORTHIC_EVENT_VALIDATION)
        ((observer *)user)->last[event->kind] = *event;
}

static bool should_stop(void *user) {
    const observer *seen = user;
    return seen->last[ORTHIC_EVENT_PROGRESS].step == seen->stop_at;
}

static const orthic_callbacks *callbacks_of(observer *seen) {
    orthic_callbacks callbacks = orthic_callbacks_defaults();
    callbacks.on_event = on_event, callbacks.should_stop = should_stop, callbacks.user = seen;
    return PASSED(callbacks, user);
}

static void training(void) {
    static const char *const pairs[][2] = {{"data", STORED "notes.jsonl"},
                                           {"out", "run"},
                                           {"model_dim", "8"},
                                           {"n_layer", "1"},
                                           {"n_head", "2"},
                                           {"sequence_length", "8"},
                                           {"num_iterations", "6"},
                                           {"init_scheme", "dion"},
                                           {"threads", "2"}};
    orthic_settings *settings;
    OK(orthic_settings_create(&settings, &error));
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        OK(orthic_settings_set(settings, pairs[i][0], pairs[i][1], &error));
    OK(orthic_settings_load(settings, "small", &error));
    CHECK(orthic_settings_set(settings, "lr", "fast", &error) == ORTHIC_INVALID);
    int64_t parameters = 0, bytes = 0;
    OK(orthic_train_dry_run(settings, NULL, &parameters, &bytes, &error));
    CHECK(parameters == 2 * 256 * 8 + 12 * 8 * 8 && bytes > 4 * parameters);

    observer seen = {3};
    CHECK(orthic_train(settings, callbacks_of(&seen), &error) == ORTHIC_INTERRUPTED);
    seen.stop_at = -1;
    OK(orthic_train(settings, callbacks_of(&seen), &error));
    orthic_settings_destroy(settings);
    const orthic_event *step = &seen.last[ORTHIC_EVENT_STEP];
    CHECK(step->step == 6 && step->total_steps == 6 && step->ranks == 1);
    CHECK(step->tokens_per_second > 0 && step->flops_per_second > step->tokens_per_second);
    CHECK(step->peak_flops_per_second > 0 && seen.last[ORTHIC_EVENT_NOTICE].message);
    CHECK(step->memory_bytes > 0 && step->total_memory_bytes > step->memory_bytes);
    expect_number("train loss", step->loss), expect_number("train grad_norm", step->grad_norm);
    expect_number("train lr", step->lr);
    expect_number("train val_loss", seen.last[ORTHIC_EVENT_VALIDATION].loss);
}

/* Keeps the text as the numbers of its bytes. */
static bool on_text(const char *text, size_t bytes, void *user) {
    orthic_tensor *kept = user;
    for (size_t i = 0; i < bytes; i++)
        ((float *)kept->data)[kept->shape[0]++] = (unsigned char)text[i];
    return true;
}

static void models(void) {
    orthic_model *model;
    orthic_context_options threads = orthic_context_defaults();
    threads.threads = 1;
    OK(orthic_model_open(STORED "llama", PASSED(threads, isa), &model, &error));
    double loss;
    OK(orthic_model_evaluate(model, STORED "shards", NULL, NULL, &loss, &error));
    expect_number("evaluate", loss);
    orthic_eval_options part = orthic_eval_defaults();
    part.sequence_length = 4, part.max_tokens = 40, part.text_field = "text";
    observer seen = {-1};
    OK(orthic_model_evaluate(model, STORED "notes.jsonl", PASSED(part, text_field),
                             callbacks_of(&seen), &loss, &error));
    expect_number("evaluate a part", loss);

    orthic_sample_options draws = orthic_sample_defaults();
    draws.tokens = 12, draws.temperature = 1.5, draws.top_k = 5, draws.seed = 3;
    orthic_tensor *text = TENSOR(0, 1024);
    text->shape[0] = 0;
    OK(orthic_model_sample(model, "The", PASSED(draws, ignore_eos), on_text, text, &error));
    expect_tensor("sample", text);
    orthic_model_close(model);
}

static void tokenizers(void) {
    static const char words[] = "the Software, 12 é";
    orthic_tokenizer *tokenizer;
    const int32_t *ids;
    int64_t count;
    OK(orthic_tokenizer_open(STORED "llama", &tokenizer, &error));
    OK(orthic_tokenizer_encode(tokenizer, words, strlen(words), &ids, &count, &error));
    const orthic_tensor *numbers = TENSOR(0, count);
    for (int64_t i = 0; i < count; i++)
        ((float *)numbers->data)[i] = (float)ids[i];
    expect_tensor("encode", numbers);
    const size_t id_bytes = (size_t)count * sizeof *ids;
    const char *text;
    size_t bytes;
    OK(orthic_tokenizer_decode(tokenizer, fenced(ids, id_bytes, id_bytes), count, &text, &bytes,
                               &error));
    CHECK(strstr(text, words) && bytes == strlen(text));

    orthic_tokenize_options options = orthic_tokenize_defaults();
    options.val_data = STORED "notes.jsonl", options.name = "own", options.shard_tokens = 500;
    options.threads = 2;
    OK(orthic_tokenize(tokenizer, STORED "notes.jsonl", "shards", PASSED(options, threads), NULL,
                       &count, &error));
    expect_number("tokenize", (double)count);
    CHECK(access("shards/own_train_000002.bin", R_OK) == 0);
    orthic_tokenizer_close(tokenizer);
}

void run(void) { training(), models(), tokenizers(); }
