#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sizes.h"
#include "cli/command.h"
#include "cli/signals.h"
#include "cli/terminal.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_SIGNAL = 128 };

static const command *const commands[] = {&train_command,
                                          &preview_command,
                                          &eval_command,
                                          &sample_command,
                                          &generate_command,
                                          &chat_command,
                                          &export_command,
                                          &train_tokenizer_command,
                                          &tokenize_command,
                                          &schedule_command,
                                          &report_command,
                                          &bench_train_command,
                                          &bench_matmul_command,
                                          &bench_newton_schulz_command,
                                          &bench_layer_norm_command,
                                          &bench_segment_mm_command,
                                          &info_command};

static bool is_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static void print_commands(FILE *stream) {
    fputs("Orthic trains language models on a CPU.\n\n"
          "  orthic train --data book.txt --out runs/book\n"
          "  orthic sample runs/book --prompt \"Once\"\n\nCommands:\n",
          stream);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-22s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'orthic COMMAND --help' lists a command's flags.\n", stream);
}

/* Moves `*arguments` past the command's name. */
static orthic_status find_command(char ***arguments, const command **found, orthic_error *error) {
    char name[128];
    const char *first = (*arguments)[0], *second = (*arguments)[1];
    const bool is_bench = strcmp(first, "bench") == 0,
               has_two = is_bench && second && *second != '-';
    snprintf(name, sizeof name, "%.60s%s%.60s", first, has_two ? " " : "", has_two ? second : "");
    *arguments += 1 + has_two;
    option names[COUNT_OF(commands)];
    for (int i = 0; i < COUNT_OF(commands); i++)
        names[i] = (option){.name = commands[i]->name};
    const option_table table = {names, COUNT_OF(names)};
    const option *match = option_find(table, name);
    if (match) {
        *found = commands[match - names];
        return ORTHIC_OK;
    }
    if (!is_bench || has_two)
        return option_refuse(&table, 1, "command", name, error);
    error_set(error, ORTHIC_INVALID, "name what to measure:");
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (strncmp(commands[i]->name, "bench ", 6) == 0)
            error_suffix(error, ORTHIC_INVALID, " '%s'", commands[i]->name);
    return ORTHIC_INVALID;
}

static orthic_status run(const command *chosen, char **arguments, orthic_error *error) {
    if (chosen->run)
        return chosen->run(chosen, arguments, error);
    orthic_settings *settings;
    TRY(orthic_settings_create(&settings, error));
    const orthic_status status = chosen->run_with_settings(chosen, arguments, settings, error);
    orthic_settings_destroy(settings);
    return status;
}

static orthic_status dispatch(char **arguments, orthic_error *error) {
    bool wants_help = strcmp(*arguments, "help") == 0;
    arguments += wants_help;
    if (!*arguments || is_help(*arguments) ||
        (strcmp(*arguments, "bench") == 0 && arguments[1] && is_help(arguments[1]))) {
        print_commands(stdout);
        return ORTHIC_OK;
    }
    if (strcmp(*arguments, "--version") == 0) {
        printf("orthic %s\n", orthic_version());
        return ORTHIC_OK;
    }
    const command *chosen = NULL;
    const orthic_status status = find_command(&arguments, &chosen, error);
    if (!chosen)
        return status;
    for (char **argument = arguments; *argument; argument++)
        wants_help |= is_help(*argument) && strcmp(argument[-1], "--prompt") != 0;
    if (!wants_help)
        return run(chosen, arguments, error);
    command_print_help(chosen);
    return ORTHIC_OK;
}

/* jansson 2.14 overruns a buffer if it cannot grow it, so exit instead. Checkpoints are atomic, so
 * that is as safe as being killed. */
static void *allocate_or_exit(size_t bytes) {
    void *memory = malloc(bytes);
    if (memory)
        return memory;
    fputs("orthic: no memory to read or write JSON\n", stderr);
    _exit(EXIT_FAILED);
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    signals_leave_writes_to_fail();
    json_set_alloc_funcs(allocate_or_exit, free);
    orthic_error error;
    orthic_status status = dispatch(arguments + 1, &error);
    if (status == ORTHIC_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = refuse_output(&error);
    if (status == ORTHIC_OK)
        return 0;
    if (error.message[0])
        print_message(stderr, "orthic: %s", error.message);
    /* An interruption without a signal here means that another MPI rank got one. */
    if (status == ORTHIC_INTERRUPTED || (status == ORTHIC_IO && signal_received()))
        return EXIT_SIGNAL + (signal_received() ? signal_received() : SIGTERM);
    return status == ORTHIC_INVALID ? EXIT_USAGE : EXIT_FAILED;
}
