#include "cli/model_flags.h"
#include "cli/terminal.h"

static const option flags[] = {
    MODEL_FLAG(prompt, OPTION_STRING, .preset = "",
               .help =
                   "The text to continue; token ids for a model of shards without a tokenizer."),
    SAMPLING_FLAGS("0.8"),
    OPENING_FLAGS("fp32"),
};

/* The prompt is printed with the first token, so that an error comes alone. */
static bool print_piece(const char *text, size_t bytes, void *user) {
    const char **prompt = (const char **)user;
    const bool has_printed = print_text(*prompt, strlen(*prompt));
    *prompt = "";
    return has_printed && print_text(text, bytes);
}

static orthic_status sample(orthic_model *model, const model_flags *given,
                            const model_options *options, orthic_error *error) {
    const char *unprinted = given->prompt;
    const orthic_status status = orthic_model_sample(model, given->prompt, &options->sampling,
                                                     print_piece, (void *)&unprinted, error);
    if (status == ORTHIC_INTERRUPTED)
        return refuse_output(error);
    TRY(status);
    if (!print_piece("\n", 1, (void *)&unprinted))
        return refuse_output(error);
    if (orthic_model_has_chat_template(model))
        fputs("this is a chat model, and sample applies no chat template; to talk to it, use "
              "'orthic chat'\n",
              stderr);
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    return run_with_model(self, arguments, sample, error);
}

const command sample_command = {
    .name = "sample",
    .synopsis = "DIR [--prompt TEXT]",
    .summary = "Print text from a model, a run or a checkpoint.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
