#include <math.h>

#include "cli/command.h"
#include "cli/display.h"
#include "model/config.h"

typedef struct {
    const char *data, *text_field, *prompt_field, *completion_field, *system_prompt, *base;
    int64_t sequence_length, val_tokens, threads;
    bool raw_bytes, skip_bad_rows;
} eval_flags;

static const option flags[] = {
    {FLAG(eval_flags, data, OPTION_STRING), .alias = "data_dir",
     .help =
         "Data as for train. All of it counts, or a folder's validation split, or else its test "
         "split."},
    ROW_FLAGS(eval_flags),
    {FLAG(eval_flags, prompt_field, OPTION_STRING), .help = PROMPT_FIELD_HELP},
    {FLAG(eval_flags, completion_field, OPTION_STRING), .help = COMPLETION_FIELD_HELP},
    {FLAG(eval_flags, system_prompt, OPTION_STRING), .help = SYSTEM_PROMPT_HELP},
    {FLAG(eval_flags, sequence_length, OPTION_INTEGER), .least = 1, .most = MAX_SEQUENCE_LENGTH,
     .help = "Tokens per window. Unless given, as in training; 1024 at most for other tools' "
             "models. Conversations are cut only if it is given."},
    {FLAG(eval_flags, val_tokens, OPTION_INTEGER), .least = 1, .most = INFINITY,
     .help = "Stop after so many tokens."},
    {FLAG(eval_flags, raw_bytes, OPTION_SWITCH), .help = "Read text exactly as it is stored."},
    BASE_FLAG(eval_flags),
    THREADS_FLAG(eval_flags),
};

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    eval_flags given = {0};
    const char *folder = NULL;
    TRY(arguments_parse(self, arguments, (argument_targets){&given, .operand = &folder}, error));
    if (!given.data)
        return FAIL(error, ORTHIC_INVALID, "--data is missing; usage: orthic %s %s", self->name,
                    self->synopsis);
    const orthic_context_options threads = {sizeof threads, (int32_t)given.threads};
    orthic_eval_options options = orthic_eval_defaults();
    options.sequence_length = given.sequence_length, options.max_tokens = given.val_tokens;
    options.raw_bytes = given.raw_bytes, options.skip_bad_rows = given.skip_bad_rows;
    options.text_field = given.text_field == default_text_field ? NULL : given.text_field;
    options.prompt_field = given.prompt_field, options.completion_field = given.completion_field;
    options.system_prompt = given.system_prompt;
    display screen = display_open();
    orthic_callbacks callbacks = orthic_callbacks_defaults();
    callbacks.on_event = display_event, callbacks.user = &screen;

    orthic_model *model;
    double loss;
    TRY(orthic_model_open_adapter(folder, given.base, &threads, &model, error));
    const orthic_status status =
        orthic_model_evaluate(model, given.data, &options, &callbacks, &loss, error);
    orthic_model_close(model);
    if (status == ORTHIC_OK)
        printf("loss: %.6f\n", loss);
    return status;
}

const command eval_command = {"eval",
                              "DIR --data PATH",
                              "Print a model's mean loss per token on some data.",
                              {flags, COUNT_OF(flags)},
                              run};
