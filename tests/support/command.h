/* Runs the orthic command as a child process, in the working directory. */
#pragma once

#include <sys/types.h>

#include "support/folders.h"

/* Flags for a model of a few thousand weights. */
#define SMALL_RUN                                                                                \
    "--data text.txt --model_dim 16 --n_layer 2 --n_head 2 --sequence_length 12 --batch_size 4 " \
    "--threads 2"

typedef struct {
    int code; /* the exit status, or minus the signal that killed it */
    const char *out, *err;
} outcome;

/* `arguments` are read by the shell. Output goes to stdout.log and stderr.log. */
pid_t start_command(const char *arguments);
pid_t start_program(const char *program, const char *arguments);
outcome finish_command(pid_t child);

static inline outcome run_command(const char *arguments) {
    return finish_command(start_command(arguments));
}

/* The command succeeds; returns its standard output. */
const char *output_of(const char *arguments);

/* It exits with `code`, and its only output is one line that holds `words`. */
void assert_refused(const char *arguments, int code, const char *words);

void wait_for_file(const char *path);
void assert_matches(const char *text, const char *extended_pattern);
