/* Lookups as jinja2's immutable sandbox makes them. What is absent or forbidden is undefined. */
#pragma once

#include "template/values/value.h"

/* `v.name`: Python's attribute, or else the item. So `d.items` is a method whatever `d` holds. */
orthic_status get_attribute(runtime *r, value v, value name, value *found);
/* `v[key]`: the item, or else Python's attribute. */
orthic_status get_item(runtime *r, value v, value key, value *found);
