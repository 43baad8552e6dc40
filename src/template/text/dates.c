#include "template/text/dates.h"

static const char *const days[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                   "Thursday", "Friday", "Saturday"};
static const char *const months[] = {"January",   "February", "March",    "April",
                                     "May",       "June",     "July",     "August",
                                     "September", "October",  "November", "December"};

/* `width` is 2, or 0 after the flag `-`. */
static orthic_status write_field(runtime *r, char letter, int width, const struct tm *date) {
    switch (letter) {
    case 'Y': return write_format(r, "%d", date->tm_year + 1900);
    case 'y': return write_format(r, "%0*d", width, (date->tm_year + 1900) % 100);
    case 'm': return write_format(r, "%0*d", width, date->tm_mon + 1);
    case 'd': return write_format(r, "%0*d", width, date->tm_mday);
    case 'e': return write_format(r, "%*d", width, date->tm_mday);
    case 'j': return write_format(r, "%0*d", width ? 3 : 0, date->tm_yday + 1);
    case 'H': return write_format(r, "%0*d", width, date->tm_hour);
    case 'I': return write_format(r, "%0*d", width, (date->tm_hour + 11) % 12 + 1);
    case 'M': return write_format(r, "%0*d", width, date->tm_min);
    case 'S': return write_format(r, "%0*d", width, date->tm_sec);
    case 'p': return output_text(r, date->tm_hour < 12 ? "AM" : "PM");
    case 'A': return output_text(r, days[date->tm_wday]);
    case 'a': return output_bytes(r, days[date->tm_wday], 3);
    case 'B': return output_text(r, months[date->tm_mon]);
    case 'b': return output_bytes(r, months[date->tm_mon], 3);
    case 'F': return write_date(r, text_value("%Y-%m-%d"), date);
    case 'T': return write_date(r, text_value("%H:%M:%S"), date);
    case '%': return output_text(r, "%");
    default:
        return REFUSE(r, "%%%c in a date's format", letter > ' ' && letter < 0x7f ? letter : '?');
    }
}

orthic_status write_date(runtime *r, value format, const struct tm *date) {
    for (const char *at = format.text, *end = at + format.count; at < end; at++) {
        if (*at == '\0' || (*at == '%' && at + 1 == end))
            return REFUSE(r, "a NUL or a final %% in a date's format");
        if (*at != '%') {
            TRY(output_bytes(r, at, 1));
            continue;
        }
        const bool is_unpadded =
            at + 2 < end && at[1] == '-' && at[2] && strchr("ymdejHIMS", at[2]);
        at += 1 + is_unpadded;
        TRY(write_field(r, *at, is_unpadded ? 0 : 2, date));
    }
    return ORTHIC_OK;
}
