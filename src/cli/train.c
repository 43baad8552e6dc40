#include "base/number_text.h"
#include "base/sizes.h"
#include "cli/command.h"
#include "cli/display.h"
#include "cli/signals.h"
#include "train/api_train.h"

typedef struct {
    bool dry_run;
} train_flags;

static const option flags[] = {
    {FLAG(train_flags, dry_run, OPTION_SWITCH), .preset = "false",
     .help = "Print the parameters and the memory needed, and write nothing."},
};

static orthic_status dry_run(const orthic_settings *settings, const orthic_callbacks *callbacks,
                             orthic_error *error) {
    int64_t parameters, bytes;
    TRY(orthic_train_dry_run(settings, callbacks, &parameters, &bytes, error));
    printf("parameters: %s\nmemory: %s\n", count_text(parameters).text, bytes_text(bytes).text);
    return ORTHIC_OK;
}

static orthic_status train(const command *self, char **arguments, orthic_settings *settings,
                           orthic_error *error) {
    train_flags given;
    TRY(arguments_parse(self, arguments, (argument_targets){&given, settings}, error));
    display screen = display_open();
    const orthic_callbacks callbacks = display_callbacks(&screen);
    if (given.dry_run)
        return dry_run(settings, &callbacks, error);
    signals_catch();
    bool is_reported;
    const orthic_status status = trainer_run(settings, &callbacks, &is_reported, error);
    if (is_reported)
        error->message[0] = '\0';
    display_close(&screen);
    clearerr(stdout); /* metrics.jsonl has every line that could not be shown */
    return status;
}

const command train_command = {
    .name = "train",
    .synopsis = "--data PATH --out DIR [--config NAME_OR_FILE] [--KEY VALUE ...]",
    .summary = "Train a model. The same command again resumes it.",
    .flags = {flags, COUNT_OF(flags)},
    .run_with_settings = train,
};
