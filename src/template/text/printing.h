/* Python's str() and repr(). What Python prints with an address is refused. */
#pragma once

#include "template/values/value.h"

orthic_status write_value(runtime *r, value v);
/* A string stays as it is, with the mark of `safe`. */
orthic_status value_as_string(runtime *r, value v, value *string);
