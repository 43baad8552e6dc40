#include "orthic/export.h"

#include "cli/command.h"
#include "cli/display.h"
#include "cli/signals.h"
#include "formats/gguf/gguf_model.h"

typedef struct {
    const char *out, *type, *base;
    int64_t threads;
    bool overwrite;
} export_flags;

static const option flags[] = {
    {FLAG(export_flags, out, OPTION_STRING),
     .help = "A name that ends in .gguf, which also gets a Modelfile for Ollama; or else a Hugging "
             "Face folder."},
    {FLAG(export_flags, type, OPTION_STRING),
     .help = "Of the matrices in GGUF: " GGUF_TYPES ". Unless given, f16."},
    {FLAG(export_flags, overwrite, OPTION_SWITCH), .help = "Replace an earlier export."},
    BASE_FLAG(export_flags),
    THREADS_FLAG(export_flags),
};

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    export_flags given = {0};
    const char *folder = NULL;
    TRY(arguments_parse(self, arguments, (argument_targets){&given, .operand = &folder}, error));
    if (!given.out)
        return refuse_missing(self, "out", error);
    orthic_export_options options = orthic_export_defaults();
    options.type = given.type, options.base = given.base;
    options.threads = (int32_t)given.threads, options.overwrite = given.overwrite;
    display screen = display_open();
    const orthic_callbacks callbacks = display_callbacks(&screen);
    signals_catch();
    return orthic_export(folder, given.out, &options, &callbacks, error);
}

const command export_command = {
    .name = "export",
    .synopsis = "DIR --out NAME.gguf [--type TYPE] | --out FOLDER",
    .summary = "Write a model for llama.cpp and Ollama, or for transformers.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
