/* Refuses what the memory cannot hold before it is allocated, since the system may grant more than
 * it has. */
#pragma once

#include "base/error.h"
#include "base/number_text.h"
#include "base/system.h"

/* `what` is a plural, such as "the weights". */
static inline orthic_status check_memory(int64_t needed, const char *what, const char *advice,
                                         orthic_error *error) {
    const int64_t available = system_memory_available();
    if (needed > available)
        return FAIL(error, ORTHIC_NO_MEMORY, "%s need %s of memory, and %s is available; %s", what,
                    bytes_text(needed).text, bytes_text(available).text, advice);
    return ORTHIC_OK;
}
