/* Strings and numbers in a template's source, which ends with a NUL. Both move `at` past them. */
#pragma once

#include "template/values/value.h"

orthic_status read_string_literal(runtime *r, const char **at, const char *end, value *string);
/* It also reads the byte before `at`. */
orthic_status read_number_literal(runtime *r, const char **at, value *number);
