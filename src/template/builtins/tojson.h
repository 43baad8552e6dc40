/* transformers' `tojson`, which is Python's json.dumps. */
#pragma once

#include "template/builtins/builtin.h"

/* Its parameters are ensure_ascii, indent, separators and sort_keys. */
orthic_status filter_tojson(runtime *r, const invocation *call, value *made);
