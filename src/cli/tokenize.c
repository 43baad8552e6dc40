#include "cli/command.h"
#include "cli/display.h"
#include "cli/signals.h"
#include "orthic/tokenizer.h"
#include "threads/context.h"

typedef struct {
    const char *tokenizer, *data, *val_data, *out, *text_field, *name;
    int64_t shard_tokens, threads;
    bool skip_bad_rows;
} tokenize_flags;

static const option flags[] = {
    {FLAG(tokenize_flags, tokenizer, OPTION_STRING),
     .help = "A tokenizer.json, or a folder with a tokenizer."},
    {FLAG(tokenize_flags, data, OPTION_STRING), .help = TEXT_DATA_HELP},
    {FLAG(tokenize_flags, val_data, OPTION_STRING), .help = "The same, for validation shards."},
    {FLAG(tokenize_flags, out, OPTION_STRING),
     .help = "The folder for the shards and a copy of the tokenizer."},
    ROW_FLAGS(tokenize_flags),
    {FLAG(tokenize_flags, name, OPTION_STRING), .preset = "data",
     .help = "The shards are NAME_train_000001.bin and so on."},
    {FLAG(tokenize_flags, shard_tokens, OPTION_INTEGER), .least = 1, .most = INT32_MAX,
     .preset = "100000000", .help = "The most tokens in one shard."},
    THREADS_FLAG(tokenize_flags),
};

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    tokenize_flags given = {0};
    TRY(arguments_parse(self, arguments, (argument_targets){&given}, error));
    if (!given.tokenizer || !given.data || !given.out)
        return refuse_missing(self,
                              !given.tokenizer ? "tokenizer"
                              : given.data     ? "out"
                                               : "data",
                              error);
    const orthic_tokenize_options options = {.struct_size = sizeof options,
                                             .val_data = given.val_data,
                                             .text_field = given.text_field,
                                             .name = given.name,
                                             .shard_tokens = given.shard_tokens,
                                             .threads = (int32_t)given.threads,
                                             .skip_bad_rows = given.skip_bad_rows,
                                             .reads_columns =
                                                 given.text_field != default_text_field};
    display screen = display_open();
    const orthic_callbacks callbacks = display_callbacks(&screen);
    orthic_tokenizer *tokenizer;
    int64_t tokens;
    TRY(orthic_tokenizer_open(given.tokenizer, &tokenizer, error));
    signals_catch();
    const orthic_status status =
        orthic_tokenize(tokenizer, given.data, given.out, &options, &callbacks, &tokens, error);
    orthic_tokenizer_close(tokenizer);
    if (status == ORTHIC_OK)
        printf("tokens: %s\n", count_text(tokens).text);
    return status;
}

const command tokenize_command = {
    .name = "tokenize",
    .synopsis = "--tokenizer FILE --data PATH --out DIR",
    .summary = "Write text as token shards.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
