/* The trainer's side of the caller's callbacks. */
#pragma once

#include "base/error.h"
#include "orthic/train.h"

/* `given` may be NULL. */
orthic_status callbacks_read(const orthic_callbacks *given, orthic_callbacks *callbacks,
                             orthic_error *error);

void emit(const orthic_callbacks *callbacks, orthic_event event);
void notice(const orthic_callbacks *callbacks, const char *format, ...) PRINTF_LIKE(2, 3);

/* ORTHIC_INTERRUPTED if the caller wants to stop. */
orthic_status check_stop(const orthic_callbacks *callbacks, orthic_error *error);
