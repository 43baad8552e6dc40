/* Numbers in files have a decimal point, whatever locale the host program has set. */
#pragma once

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

/* Switches this thread to the C locale, and returns what c_locale_leave needs. */
static inline locale_t c_locale_enter(void) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static inline void c_locale_leave(locale_t callers) {
    if (callers)
        freelocale(uselocale(callers));
}
