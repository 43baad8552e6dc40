#include "cli/model_flags.h"

static const option flags[] = {
    MODEL_FLAG(prompt, OPTION_STRING, .preset = "",
               .help =
                   "The text to continue; token ids for a model of shards without a tokenizer."),
    SAMPLING_FLAGS("0.8"),
    OPENING_FLAGS("fp32"),
};

/* The prompt is printed with the first token, so that an error comes alone. */
static bool print_text(const char *text, size_t bytes, void *user) {
    const char **prompt = (const char **)user;
    fputs(*prompt, stdout);
    *prompt = "";
    return print_generated_text(text, bytes, NULL);
}

static orthic_status sample(orthic_model *model, const model_flags *given,
                            const model_options *options, orthic_error *error) {
    const char *unprinted = given->prompt;
    const orthic_status status = orthic_model_sample(model, given->prompt, &options->sampling,
                                                     print_text, (void *)&unprinted, error);
    if (status == ORTHIC_INTERRUPTED)
        return refuse_output(error);
    TRY(status);
    puts(unprinted);
    if (fflush(stdout) != 0)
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

const command sample_command = {"sample",
                                "DIR [--prompt TEXT]",
                                "Print text from a model, a run or a checkpoint.",
                                {flags, COUNT_OF(flags)},
                                run};
