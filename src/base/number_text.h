/* Numbers for people, held by value so that they can go straight into a printf. */
#pragma once

#include <stdint.h>

typedef struct {
    char text[32];
} short_text;

short_text bytes_text(int64_t bytes);    /* 1.5 GiB */
short_text count_text(int64_t count);    /* 1,234,567; the count is not negative */
short_text seconds_text(double seconds); /* 12.3 s, 5 min 02 s, 3 h 10 min */

static inline const char *plural(int64_t count) { return count == 1 ? "" : "s"; }
