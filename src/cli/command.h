/* What subcommands share: their description, their arguments, and how they end. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "orthic/train.h"
#include "settings/options.h"
#include "settings/shared_help.h"

typedef struct command {
    const char *name;     /* one word, or two as in "bench matmul" */
    const char *synopsis; /* what follows the name */
    const char *summary;
    option_table flags;
    /* One of these gets the arguments after the name. The second is for commands that take --config
     * and the trainer's keys, and gets empty settings to parse them into. */
    orthic_status (*run)(const struct command *self, char **arguments, orthic_error *error);
    orthic_status (*run_with_settings)(const struct command *self, char **arguments,
                                       orthic_settings *settings, orthic_error *error);
    /* NULL, or the trainer's keys that --help lists for this command, each with a space on both
     * sides. Naming a map, such as scheduler, lists all of its keys. */
    const char *listed_keys;
} command;

extern const command train_command, preview_command, eval_command, sample_command, generate_command,
    chat_command, export_command, train_tokenizer_command, tokenize_command, report_command,
    bench_train_command, info_command, schedule_command, bench_matmul_command,
    bench_newton_schulz_command, bench_layer_norm_command, bench_segment_mm_command;

#define TEXT_DATA_HELP "A file, a folder or a pipe: text, JSON, CSV or Parquet, compressed or not."

#define FLAG(type, key, option_kind) \
    .name = #key, .kind = (option_kind), .offset = offsetof(type, key)
/* --text_field points here unless it is given, so comparing the pointer tells whether it was. */
extern const char default_text_field[];
#define ROW_FLAGS(type)                                                                         \
    {FLAG(type, text_field, OPTION_STRING), .preset = default_text_field,                       \
     .help = TEXT_FIELD_HELP},                                                                  \
    {                                                                                           \
        FLAG(type, skip_bad_rows, OPTION_SWITCH), .preset = "false", .help = SKIP_BAD_ROWS_HELP \
    }
#define BASE_FLAG(type) {FLAG(type, base, OPTION_STRING), .alias = "init", .help = BASE_HELP}
#define THREADS_FLAG(type)                                                    \
    {FLAG(type, threads, OPTION_INTEGER), .most = MAX_THREADS, .preset = "0", \
     .help = "0 takes OMP_NUM_THREADS, or else all cores."}

typedef struct {
    void *values;              /* what the command's flags describe */
    orthic_settings *settings; /* if the command takes them */
    const char **operand;      /* NULL, or receives the one argument that is not a flag */
    int *operand_count;        /* if given, `operand` has room for any number of them */
} argument_targets;

/* Flags are --name value or --name=value; a switch needs no value. `arguments` ends with NULL. */
orthic_status arguments_parse(const command *self, char **arguments, argument_targets targets,
                              orthic_error *error);

static inline size_t argument_count(char **arguments) {
    size_t count = 0;
    while (arguments[count])
        count++;
    return count;
}

static inline orthic_status refuse_missing(const command *self, const char *flag,
                                           orthic_error *error) {
    return FAIL(error, ORTHIC_INVALID, "--%s is missing; usage: orthic %s %s", flag, self->name,
                self->synopsis);
}

/* Why the last write to standard output failed. */
static inline orthic_status refuse_output(orthic_error *error) {
    return FAIL(error, ORTHIC_IO, "cannot write to standard output: %s", strerror(errno));
}

void command_print_help(const command *self);

/* The trainer's keys as the tables of docs/settings.md. */
orthic_status print_settings_reference(orthic_error *error);
