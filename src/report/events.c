#include "report/events.h"

#include <stdarg.h>
#include <stdio.h>

orthic_status callbacks_read(const orthic_callbacks *given, orthic_callbacks *callbacks,
                             orthic_error *error) {
    *callbacks = orthic_callbacks_defaults();
    return options_read(callbacks, sizeof *callbacks, given, "callbacks", error);
}

void emit(const orthic_callbacks *callbacks, orthic_event event) {
    if (callbacks->on_event)
        callbacks->on_event(&event, callbacks->user);
}

void notice(const orthic_callbacks *callbacks, const char *format, ...) {
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    make_printable(message);
    emit(callbacks, (orthic_event){.kind = ORTHIC_EVENT_NOTICE, .message = message});
}

orthic_status check_stop(const orthic_callbacks *callbacks, orthic_error *error) {
    if (callbacks->should_stop && callbacks->should_stop(callbacks->user))
        return FAIL(error, ORTHIC_INTERRUPTED, "stopped");
    return ORTHIC_OK;
}
