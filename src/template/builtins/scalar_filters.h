/* The filters of strings and numbers. */
#pragma once

#include "template/builtins/builtin.h"

extern const builtin scalar_filters[];
