/* Runs the command under caps on its memory and its processor time. */
#pragma once

#include <stdio.h>

#include "support/command.h"

/* Within 300 MB and five seconds. The sanitizers need all addresses, and more time. */
static inline outcome run_capped(const char *arguments) {
#ifdef __SANITIZE_ADDRESS__
    const char *caps = "ulimit -t 60";
#else
    const char *caps = "ulimit -v 300000; ulimit -t 5";
#endif
    char line[1024];
    snprintf(line, sizeof line, "-c '%s; OMP_NUM_THREADS=1 exec " COMMAND_PATH " %s'", caps,
             arguments);
    return finish_command(start_program("/bin/sh", line));
}

static inline const char *cheap_refusal(const char *arguments) {
    const outcome done = run_capped(arguments);
    if (done.code != 1 && done.code != 2)
        fail_msg("orthic %s gave %d: %s", arguments, done.code, done.err);
    return done.err;
}

static inline void assert_refused_cheaply(const char *arguments, const char *expected) {
    assert_contains(cheap_refusal(arguments), expected);
}

/* Writes `start`, then `part` so many times, then `end`. */
static inline void write_repeated(const char *path, const char *start, const char *part, int times,
                                  const char *end) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(start, file);
    for (int i = 0; i < times; i++)
        fputs(part, file);
    fputs(end, file);
    fclose(file);
}
