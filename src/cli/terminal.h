/* Prints text that came from a file, a file's name or a model, so that it cannot steer a terminal.
 * The command prints all such text through these functions, or masks it first. */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Prints one line and its newline. Control characters become '?' on any stream, since messages are
 * for people, who also read them through tee or from a log. */
void print_message(FILE *stream, const char *format, ...) PRINTF_LIKE(2, 3);

/* These print data on standard output, and flush it. A pipe or a file gets the exact bytes. They
 * return false if the write failed. */

/* A terminal gets '?' for each control character other than a newline or a tab. */
bool print_text(const char *text, size_t bytes);
/* Adds a newline. A terminal gets the same JSON value, with control characters as \u escapes. */
bool print_json(const char *json);
