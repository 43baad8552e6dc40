/* Filling in an orthic_error. Every function here accepts a NULL `error`. */
#pragma once

#include "orthic/base.h"

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                          \
    do {                                   \
        orthic_status try_status = (call); \
        if (try_status != ORTHIC_OK)       \
            return try_status;             \
    } while (0)

/* Records the message and evaluates to `status`. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), (status))

void error_set(orthic_error *error, orthic_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Put text before or after the message of a failed call, and pass its status through. */
orthic_status error_prefix(orthic_error *error, orthic_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);
orthic_status error_suffix(orthic_error *error, orthic_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Replaces control characters, so that a file's name cannot break a line or steer a terminal. */
void make_printable(char *text);

/* Lays the caller's options, which may be NULL or come from an older header, over `defaults`. */
orthic_status options_read(void *defaults, size_t size, const void *given, const char *name,
                           orthic_error *error);
