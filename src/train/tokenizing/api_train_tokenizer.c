/* Learns a tokenizer from data. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "data/selection.h"
#include "data/word_stream.h"
#include "orthic/tokenizer.h"
#include "report/data_report.h"
#include "report/events.h"
#include "train/tokenizing/tokenizer_folder.h"

#define END_OF_TEXT "<|endoftext|>"
enum { MAX_SPECIAL_TOKENS = 1024, MAX_SPECIAL_BYTES = 200 };

typedef struct {
    const char *data, *out;
    int64_t vocab_size;
    stream_options stream;
    const char *specials[MAX_SPECIAL_TOKENS + 1];
    learned_vocabulary learned;

    data_files list;
    word_counts words;
    byte_buffer merges;
    tokenizer_files files;
} training;

/* The ByteLevel step would take some texts for the spelling of other bytes. */
static orthic_status check_special(const char *text, orthic_error *error) {
    const int64_t length = text ? (int64_t)strlen(text) : 0;
    char copy[MAX_SPECIAL_BYTES + 1];
    snprintf(copy, sizeof copy, "%s", text ? text : "");
    make_printable(copy);
    if (length < 2 || strcmp(copy, text) != 0 || utf8_valid_length(text, length) < length)
        return FAIL(error, ORTHIC_INVALID,
                    "a special token is '%s'; it must be 2 to %d bytes of UTF-8, without control "
                    "characters",
                    copy, MAX_SPECIAL_BYTES);
    if (bpe_unspell(text, copy) != length)
        return FAIL(error, ORTHIC_INVALID,
                    "the special token '%s' is how a byte-level vocabulary spells other text, so "
                    "it would decode as that; choose another, as one in ASCII",
                    text);
    return ORTHIC_OK;
}

/* One that is named again counts once. */
static orthic_status list_specials(training *t, const orthic_train_tokenizer_options *o,
                                   orthic_error *error) {
    if (o->special_token_count < 0 || o->special_token_count > MAX_SPECIAL_TOKENS ||
        (o->special_token_count > 0 && !o->special_tokens))
        return FAIL(error, ORTHIC_INVALID,
                    "special_token_count is %" PRId64
                    "; it must be the length of special_tokens, at most %d",
                    o->special_token_count, MAX_SPECIAL_TOKENS);
    int64_t count = 0;
    t->specials[count++] = END_OF_TEXT;
    for (int64_t i = 0; i < o->special_token_count; i++) {
        TRY(check_special(o->special_tokens[i], error));
        int64_t place = 0;
        while (place < count && strcmp(t->specials[place], o->special_tokens[i]) != 0)
            place++;
        t->specials[place] = o->special_tokens[i], count += place == count;
    }
    t->learned = (learned_vocabulary){.specials = t->specials, .special_count = count};
    return ORTHIC_OK;
}

static int64_t size_so_far(const training *t) {
    return BYTE_TOKENS + t->learned.merge_count + t->learned.special_count;
}

/* With the tokenizer as it is before its first merge. */
static orthic_status count_words(training *t, orthic_error *error) {
    stream_options options = t->stream;
    text_tokenizer opened = {0};
    tokenizer_files files = {0};
    options.rules.tokenizer = &opened;
    orthic_status status = tokenizer_files_of_merges(&t->learned, &files, error);
    if (status == ORTHIC_OK)
        status = tokenizer_open(&files, &opened, error);
    if (status == ORTHIC_OK)
        status =
            data_files_select_text(t->data, t->out, &options.rules, FOR_TRAINING, &t->list, error);
    if (status == ORTHIC_OK)
        status = word_stream_count(&t->list, &options, &t->words, error);
    tokenizer_close(&opened);
    tokenizer_files_free(&files);
    TRY(status);
    data_report(options.callbacks, &t->list, options.rules.text_field);
    return t->words.word_count > 0 ? ORTHIC_OK
                                   : FAIL(error, ORTHIC_BAD_DATA, "the data %s is empty", t->data);
}

static orthic_status merge_to_size(training *t, bpe_learner *learner, orthic_error *error) {
    while (size_so_far(t) < min_i64(t->vocab_size, MAX_TOKEN_ID)) {
        const int64_t before = t->merges.count;
        TRY(check_stop(t->stream.callbacks, error));
        TRY(bpe_learner_next(learner, &t->merges, error));
        if (t->merges.count == before)
            break;
        t->learned.merges = (const token_pair *)t->merges.data, t->learned.merge_count++;
    }
    if (size_so_far(t) == t->vocab_size)
        return ORTHIC_OK;
    return FAIL(
        error, ORTHIC_INVALID, "vocab_size is %" PRId64 ", but at most %" PRId64 " is possible%s",
        t->vocab_size, size_so_far(t),
        size_so_far(t) < MAX_TOKEN_ID ? ": each word of the data is then a single token" : "");
}

static orthic_status learn(training *t, orthic_error *error) {
    const double start = system_seconds();
    if (t->vocab_size < size_so_far(t))
        return FAIL(error, ORTHIC_INVALID,
                    "vocab_size is %" PRId64 ", but it must be at least %" PRId64
                    ": %d bytes and %" PRId64 " special token%s",
                    t->vocab_size, size_so_far(t), BYTE_TOKENS, t->learned.special_count,
                    plural(t->learned.special_count));
    TRY(tokenizer_folder_check(t->out, &t->files, error));
    TRY(count_words(t, error));
    const int64_t distinct = t->words.word_count;
    bpe_learner *learner;
    orthic_status status = bpe_learner_create(&t->words, t->vocab_size, &learner, error);
    word_counts_free(&t->words);
    if (status == ORTHIC_OK)
        status = merge_to_size(t, learner, error);
    bpe_learner_destroy(learner);
    TRY(status);
    TRY(tokenizer_files_of_merges(&t->learned, &t->files, error));
    TRY(tokenizer_folder_check(t->out, &t->files, error));
    TRY(tokenizer_folder_write(t->out, &t->files, t->stream.callbacks, error));
    read_counts counts = {0};
    data_files_count(&t->list, READ_FOR_TRAINING, &counts);
    notice(t->stream.callbacks,
           "learned %s merge%s from %s with %s distinct word%s, in %s; train with --tokenizer %s",
           count_text(t->learned.merge_count).text, plural(t->learned.merge_count),
           bytes_text(counts.bytes).text, count_text(distinct).text, plural(distinct),
           seconds_text(system_seconds() - start).text, t->out);
    return ORTHIC_OK;
}

orthic_status orthic_train_tokenizer(const char *data, int64_t vocab_size, const char *out,
                                     const orthic_train_tokenizer_options *options,
                                     const orthic_callbacks *callbacks, orthic_error *error) {
    orthic_train_tokenizer_options o = orthic_train_tokenizer_defaults();
    orthic_callbacks calls;
    TRY(options_read(&o, sizeof o, options, "options", error));
    TRY(callbacks_read(callbacks, &calls, error));
    if (!data || !out || !o.text_field)
        return FAIL(error, ORTHIC_INVALID, "data, out and text_field may not be NULL");
    training t = {
        .data = data,
        .out = out,
        .vocab_size = vocab_size,
        .stream = {.rules = named_field_rules(o.text_field, o.reads_columns, o.skip_bad_rows),
                   .callbacks = &calls}};
    TRY(list_specials(&t, &o, error));
    TRY(orthic_context_create(
        &(orthic_context_options){.struct_size = sizeof(orthic_context_options),
                                  .threads = o.threads},
        &t.stream.context, error));
    const orthic_status status = learn(&t, error);
    data_files_free(&t.list);
    word_counts_free(&t.words);
    free(t.merges.data);
    tokenizer_files_free(&t.files);
    orthic_context_destroy(t.stream.context);
    return status;
}
