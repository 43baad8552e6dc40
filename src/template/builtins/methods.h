/* The methods of strings, lists and dicts. */
#pragma once

#include "template/builtins/builtin.h"

/* `name` is that of a method which `self` has in Python. */
orthic_status method_call(runtime *r, value self, value name, const call_arguments *arguments,
                          value *made);
