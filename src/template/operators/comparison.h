/* Python's equality, order and membership. */
#pragma once

#include "template/values/value.h"

typedef enum { EQUAL, UNEQUAL, LESS, AT_MOST, GREATER, AT_LEAST, IN, NOT_IN } comparison;

orthic_status compare(runtime *r, comparison how, value a, value b, bool *holds);
/* Stable, also if `reverse`. Moves `items` with their `keys`. */
orthic_status sort_by_keys(runtime *r, value *items, const value *keys, int64_t count,
                           bool reverse);
