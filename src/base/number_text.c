#include "base/number_text.h"

#include <math.h>
#include <stdio.h>

#include "base/sizes.h"

short_text bytes_text(int64_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, value, units[unit]);
    return result;
}

short_text count_text(int64_t count) {
    char digits[24];
    short_text result = {0};
    const int length = snprintf(digits, sizeof digits, "%lld", (long long)count);
    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && (length - from) % 3 == 0)
            result.text[to++] = ',';
        result.text[to++] = digits[from];
    }
    return result;
}

short_text seconds_text(double seconds) {
    short_text result;
    const int whole = (int)fmin(2e9, round(seconds));
    if (whole < 60)
        snprintf(result.text, sizeof result.text, "%.1f s", seconds);
    else if (whole < 3600)
        snprintf(result.text, sizeof result.text, "%d min %02d s", whole / 60, whole % 60);
    else
        snprintf(result.text, sizeof result.text, "%d h %02d min", whole / 3600, whole / 60 % 60);
    return result;
}
