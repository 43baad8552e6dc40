/* What may follow `is`. */
#pragma once

#include "template/builtins/builtin.h"

/* NULL if jinja2 has no such test. */
const builtin *test_find(value name);
