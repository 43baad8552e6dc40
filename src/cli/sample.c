#include <math.h>
#include <unistd.h>

#include "cli/command.h"
#include "orthic/train.h"
#include "threads/context.h"

typedef struct {
    const char *prompt, *base;
    int64_t tokens, top_k, seed, threads;
    double temperature;
    bool ignore_eos;
} sample_flags;

static const option flags[] = {
    {FLAG(sample_flags, prompt, OPTION_STRING), .preset = "",
     .help = "The text to continue; token ids for a model of shards without a tokenizer."},
    {FLAG(sample_flags, tokens, OPTION_INTEGER), .most = INFINITY, .preset = "500",
     .alias = "max_new_tokens", .help = "How many tokens to draw."},
    {FLAG(sample_flags, temperature, OPTION_REAL), .most = INFINITY, .preset = "0.8",
     .help = "Lower is more predictable; 0 always takes the likeliest token."},
    {FLAG(sample_flags, top_k, OPTION_INTEGER), .most = INFINITY, .preset = "0",
     .help = "Draw among so many likeliest tokens; 0 for all."},
    {FLAG(sample_flags, seed, OPTION_INTEGER), .most = INFINITY, .preset = "0",
     .help = "Another seed gives another sample."},
    {FLAG(sample_flags, ignore_eos, OPTION_SWITCH), .preset = "false",
     .help = "Go on past the end-of-text token."},
    BASE_FLAG(sample_flags),
    THREADS_FLAG(sample_flags),
};

typedef struct {
    const char *prompt; /* printed with the first token, so an error comes alone */
    bool is_terminal;
} output;

static bool print_text(const char *text, size_t bytes, void *user) {
    output *out = user;
    fputs(out->prompt, stdout);
    out->prompt = "";
    for (size_t i = 0; i < bytes; i++) {
        const bool steers = (unsigned char)text[i] < ' ' && text[i] != '\n' && text[i] != '\t';
        putchar(steers && out->is_terminal ? '?' : text[i]);
    }
    return fflush(stdout) == 0;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    sample_flags given = {0};
    const char *folder = NULL;
    TRY(arguments_parse(self, arguments, (argument_targets){&given, .operand = &folder}, error));
    const orthic_context_options threads = {sizeof threads, (int32_t)given.threads};
    const orthic_sample_options options = {sizeof options, given.tokens,         given.temperature,
                                           given.top_k,    (uint64_t)given.seed, given.ignore_eos};
    output out = {given.prompt, isatty(STDOUT_FILENO)};
    orthic_model *model;
    TRY(orthic_model_open_adapter(folder, given.base, &threads, &model, error));
    const orthic_status status =
        orthic_model_sample(model, given.prompt, &options, print_text, &out, error);
    orthic_model_close(model);
    if (status == ORTHIC_OK)
        puts(out.prompt);
    return status == ORTHIC_INTERRUPTED ? ORTHIC_OK : status; /* main reports the failed write */
}

const command sample_command = {"sample",
                                "DIR [--prompt TEXT]",
                                "Print text from a model, a run or a checkpoint.",
                                {flags, COUNT_OF(flags)},
                                run};
