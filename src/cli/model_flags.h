/* The flags of the commands that run a stored model. */
#pragma once

#include <math.h>

#include "cli/command.h"
#include "orthic/generate.h"
#include "threads/context.h"

/* Start from {0}. Each command lists the flags that it takes. */
typedef struct {
    const char *base, *precision;
    int64_t threads;
    const char *data, *text_field, *prompt_field, *completion_field, *system_prompt;
    bool skip_bad_rows;
    int64_t streams, tokens, top_k, seed;
    double temperature, top_p, min_p, repetition_penalty;
    option_list stop, stop_id;
    bool ignore_eos;
    const char *prompt;                  /* of sample */
    int64_t sequence_length, val_tokens; /* of eval, as are raw_bytes and generate */
    bool raw_bytes, generate;
} model_flags;

#define MODEL_FLAG(key, kind, ...) {FLAG(model_flags, key, kind), __VA_ARGS__}

#define OPENING_FLAGS(default_precision)                                          \
    MODEL_FLAG(precision, OPTION_STRING, .preset = (default_precision),           \
               .help = "Of the weights and products: " INFERENCE_PRECISIONS "."), \
        BASE_FLAG(model_flags), THREADS_FLAG(model_flags)

#define STREAMS_FLAG                                      \
    MODEL_FLAG(streams, OPTION_INTEGER, .most = INFINITY, \
               .help = "The most rows to answer at once; 48 unless given. It changes no answer.")

#define SAMPLING_FLAGS(default_temperature)                                                       \
    MODEL_FLAG(tokens, OPTION_INTEGER, .most = INFINITY, .preset = "500",                         \
               .alias = "max_new_tokens", .help = "The most tokens to draw."),                    \
        MODEL_FLAG(temperature, OPTION_REAL, .most = INFINITY, .preset = (default_temperature),   \
                   .help = "Lower is more predictable; 0 always takes the likeliest token."),     \
        MODEL_FLAG(top_k, OPTION_INTEGER, .most = INFINITY, .preset = "0",                        \
                   .help = "Draw among so many likeliest tokens; 0 for all."),                    \
        MODEL_FLAG(top_p, OPTION_REAL, .least = 1e-9, .most = 1, .preset = "1",                   \
                   .help = "Draw among the likeliest tokens that have this share together."),     \
        MODEL_FLAG(min_p, OPTION_REAL, .most = 1, .preset = "0",                                  \
                   .help = "Leave out tokens with less than this share of the top probability."), \
        MODEL_FLAG(repetition_penalty, OPTION_REAL, .least = 1e-3, .most = 1e3, .preset = "1",    \
                   .help = "Above 1, tokens that have occurred become less likely."),             \
        MODEL_FLAG(seed, OPTION_INTEGER, .most = INFINITY, .preset = "0",                         \
                   .help = "Another seed gives another sample."),                                 \
        MODEL_FLAG(stop, OPTION_LIST,                                                             \
                   .help = "A text that ends the output, and is left out. Repeat it for more."),  \
        MODEL_FLAG(stop_id, OPTION_LIST, .help = "Likewise a token's id."),                       \
        MODEL_FLAG(ignore_eos, OPTION_SWITCH, .preset = "false",                                  \
                   .help = "Go on past the tokens that end a text or a turn.")

/* The flags as the library takes them. It points into itself and into the model_flags, so it must
 * not be copied or outlive them. */
typedef struct {
    orthic_generate_options generation;
    orthic_sample_options sampling;
    int32_t stop_ids[MAX_LIST_ITEMS];
} model_options;

/* Parses the arguments, opens the model that they name, runs `use`, and closes it again. */
typedef orthic_status model_use(orthic_model *model, const model_flags *flags,
                                const model_options *options, orthic_error *error);
orthic_status run_with_model(const command *self, char **arguments, model_use *use,
                             orthic_error *error);
