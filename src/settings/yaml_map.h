/* A YAML map of scalars, with nested keys joined by dots. */
#pragma once

#include "base/error.h"

/* `value` is NULL for YAML's null. */
typedef orthic_status yaml_pair_function(const char *key, const char *value, void *argument,
                                         orthic_error *error);

/* Every error, those of `visit` too, starts with `name` and the line. */
orthic_status yaml_map_visit(const char *name, const char *text, int64_t bytes,
                             yaml_pair_function *visit, void *argument, orthic_error *error);
