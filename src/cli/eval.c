#include <inttypes.h>

#include "cli/display.h"
#include "cli/model_flags.h"
#include "files/files.h"
#include "model/config.h"
#include "report/events.h"

static const option flags[] = {
    MODEL_FLAG(data, OPTION_STRING, .alias = "data_dir",
               .help = "Data as for train. All of it counts, or a folder's validation split, or "
                       "else its test split."),
    MODEL_FLAG(generate, OPTION_SWITCH,
               .help = "Also answer each conversation with the likeliest tokens, and print the "
                       "share of exact matches."),
    ROW_FLAGS(model_flags),
    MODEL_FLAG(prompt_field, OPTION_STRING, .help = PROMPT_FIELD_HELP),
    MODEL_FLAG(completion_field, OPTION_STRING, .help = COMPLETION_FIELD_HELP),
    MODEL_FLAG(system_prompt, OPTION_STRING, .help = SYSTEM_PROMPT_HELP),
    MODEL_FLAG(sequence_length, OPTION_INTEGER, .least = 1, .most = MAX_SEQUENCE_LENGTH,
               .help = "Tokens per window. Unless given, as in training; 1024 at most for other "
                       "tools' models. Conversations are cut only if it is given."),
    MODEL_FLAG(val_tokens, OPTION_INTEGER, .least = 1, .most = INFINITY,
               .help = "Stop the loss after so many tokens."),
    MODEL_FLAG(raw_bytes, OPTION_SWITCH, .help = "Read text exactly as it is stored."),
    MODEL_FLAG(tokens, OPTION_INTEGER, .least = 1, .most = INFINITY,
               .help = "With --generate: the most in an answer. Unless given, an answer may be as "
                       "long as the longest expected one."),
    STREAMS_FLAG,
    OPENING_FLAGS("fp32"),
};

static orthic_status score(orthic_model *model, const model_flags *given, const char *text_field,
                           const orthic_callbacks *callbacks, orthic_error *error) {
    orthic_eval_options options = orthic_eval_defaults();
    options.sequence_length = given->sequence_length, options.max_tokens = given->val_tokens;
    options.raw_bytes = given->raw_bytes, options.skip_bad_rows = given->skip_bad_rows;
    options.text_field = text_field, options.system_prompt = given->system_prompt;
    options.prompt_field = given->prompt_field, options.completion_field = given->completion_field;
    orthic_scores scores;
    TRY(orthic_model_score(model, given->data, &options, callbacks, &scores, error));
    printf("loss: %.6f\n", scores.loss);
    if (fflush(stdout) != 0)
        return refuse_output(error);
    /* Scripts take all of standard output for the loss, so these go with the notices. */
    notice(callbacks, "perplexity: %.4f", scores.perplexity);
    if (!isnan(scores.bits_per_byte))
        notice(callbacks, "bits_per_byte: %.6f", scores.bits_per_byte);
    return ORTHIC_OK;
}

static void print_matches(const orthic_matches *m, const orthic_callbacks *callbacks) {
    printf("exact_match: %.6f\n", (double)m->matches / (double)m->rows);
    fflush(stdout);
    notice(callbacks, "%s of %s answers match%s", count_text(m->matches).text,
           count_text(m->rows).text,
           m->confusion_count ? "; the commonest confusions, as expected -> answered:" : "");
    for (const orthic_confusion *c = m->confusions; c < m->confusions + m->confusion_count; c++)
        notice(callbacks, "%6" PRId64 "  %s -> %s", c->count, c->expected, c->answer);
}

/* Generation runs before scoring, so that data without expected answers is refused at once. */
static orthic_status evaluate_model(orthic_model *model, const model_flags *given,
                                    const model_options *options, orthic_error *error) {
    if (given->generate && path_is_pipe(given->data))
        return FAIL(error, ORTHIC_INVALID,
                    "--generate reads the data twice, and %s is a pipe; save it as a file",
                    given->data);
    display screen = display_open();
    const orthic_callbacks callbacks = display_callbacks(&screen);
    orthic_generate_options generation = options->generation;
    generation.sampling = given->tokens ? generation.sampling : NULL;
    orthic_matches matches;
    const orthic_status status =
        given->generate
            ? orthic_model_exact_match(model, given->data, &generation, &callbacks, &matches, error)
            : ORTHIC_OK;
    display_close(&screen);
    TRY(status);
    TRY(score(model, given, generation.text_field, &callbacks, error));
    if (given->generate)
        print_matches(&matches, &callbacks);
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    return run_with_model(self, arguments, evaluate_model, error);
}

const command eval_command = {
    .name = "eval",
    .synopsis = "DIR --data PATH [--generate]",
    .summary = "Print a model's loss on some data, and how many answers are right.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
