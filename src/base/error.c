#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void make_printable(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* the C1 controls */
            at[0] = at[1] = '?';
        else if (*at < 0x20 || *at == 0x7f)
            *at = '?';
    }
}

/* message = before + formatted text + after; either may be the message itself. */
static void compose(orthic_error *error, const char *before, const char *after, const char *format,
                    va_list arguments) {
    char middle[sizeof error->message], whole[3 * sizeof error->message];
    vsnprintf(middle, sizeof middle, format, arguments);
    snprintf(whole, sizeof whole, "%s%s%s", before, middle, after);
    whole[sizeof error->message - 1] = '\0';
    make_printable(whole);
    memcpy(error->message, whole, strlen(whole) + 1);
}

void error_set(orthic_error *error, orthic_status status, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    compose(error, "", "", format, arguments);
    va_end(arguments);
}

orthic_status error_prefix(orthic_error *error, orthic_status status, const char *format, ...) {
    if (!error || status == ORTHIC_OK)
        return status;
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    compose(error, "", error->message, format, arguments);
    va_end(arguments);
    return status;
}

orthic_status error_suffix(orthic_error *error, orthic_status status, const char *format, ...) {
    if (!error || status == ORTHIC_OK)
        return status;
    va_list arguments;
    va_start(arguments, format);
    compose(error, error->message, "", format, arguments);
    va_end(arguments);
    return status;
}

orthic_status options_read(void *defaults, size_t size, const void *given, const char *name,
                           orthic_error *error) {
    if (!given)
        return ORTHIC_OK;
    size_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > size || given_size % sizeof given_size != 0)
        return FAIL(error, ORTHIC_INVALID,
                    "%s has struct_size %zu, but this library knows %zu bytes; start from the "
                    "_defaults function of this release's header",
                    name, given_size, size);
    memcpy(defaults, given, given_size);
    memcpy(defaults, &size, sizeof size);
    return ORTHIC_OK;
}
