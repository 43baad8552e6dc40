/* What may follow `|`: all filters by name, and those that apply another filter or a test. */
#pragma once

#include "template/builtins/builtin.h"

/* NULL if jinja2 has no such filter. */
const builtin *filter_find(value name);
