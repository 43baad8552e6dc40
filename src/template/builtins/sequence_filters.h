/* The filters that go through a list, a dict or a string. */
#pragma once

#include "template/builtins/builtin.h"

extern const builtin sequence_filters[];

/* What a filter's `attribute` selects: a key, keys joined by dots, or the item itself for None.
 * `fallback`, unless None, stands in for what is undefined. */
orthic_status follow_attribute(runtime *r, value item, value attribute, value fallback,
                               value *found);
