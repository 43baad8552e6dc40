#include <math.h>

#include "cli/command.h"
#include "cli/display.h"
#include "cli/signals.h"
#include "orthic/tokenizer.h"
#include "threads/context.h"

typedef struct {
    const char *data, *out, *text_field;
    int64_t vocab_size, threads;
    option_list special_token;
    bool skip_bad_rows;
} train_tokenizer_flags;

static const option flags[] = {
    {FLAG(train_tokenizer_flags, data, OPTION_STRING), .help = TEXT_DATA_HELP},
    {FLAG(train_tokenizer_flags, vocab_size, OPTION_INTEGER), .most = INFINITY,
     .help = "Tokens in all: the 256 bytes, the merges and the special tokens."},
    {FLAG(train_tokenizer_flags, out, OPTION_STRING), .help = "The folder for tokenizer.json."},
    {FLAG(train_tokenizer_flags, special_token, OPTION_LIST),
     .help = "A special token besides <|endoftext|>. Repeat the flag for each."},
    ROW_FLAGS(train_tokenizer_flags),
    THREADS_FLAG(train_tokenizer_flags),
};

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    train_tokenizer_flags given = {.vocab_size = -1};
    TRY(arguments_parse(self, arguments, (argument_targets){.values = &given}, error));
    if (!given.data || !given.out || given.vocab_size < 0)
        return refuse_missing(self, !given.data ? "data" : given.out ? "vocab_size" : "out", error);
    const orthic_train_tokenizer_options options = {
        .struct_size = sizeof options,
        .text_field = given.text_field,
        .special_tokens = given.special_token.items,
        .special_token_count = given.special_token.count,
        .threads = (int32_t)given.threads,
        .skip_bad_rows = given.skip_bad_rows,
        .reads_columns = given.text_field != default_text_field};
    display screen = display_open();
    const orthic_callbacks callbacks = display_callbacks(&screen);
    signals_catch();
    return orthic_train_tokenizer(given.data, given.vocab_size, given.out, &options, &callbacks,
                                  error);
}

const command train_tokenizer_command = {.name = "train-tokenizer",
                                         .synopsis = "--data PATH --vocab_size N --out DIR",
                                         .summary = "Learn a byte-level BPE tokenizer from text.",
                                         .flags = {flags, COUNT_OF(flags)},
                                         .run = run};
