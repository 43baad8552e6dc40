/* The functions that every template sees, unless a variable has their name. */
#pragma once

#include "template/builtins/builtin.h"

/* Their `self` is the dict of the template's variables. */
extern const builtin global_functions[];

orthic_status namespace_set(runtime *r, value target, value name, value item);
