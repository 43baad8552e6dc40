/* Python's strftime for a time without a zone, in English whatever the locale. */
#pragma once

#include <time.h>

#include "template/values/value.h"

orthic_status write_date(runtime *r, value format, const struct tm *date);
