/* A template's variables, as values. */
#pragma once

#include <jansson.h>

#include "template/values/value.h"

typedef struct {
    int64_t values, string_bytes, longest_list;
} input_size;

/* Strings share the bytes of `json`. Adds to `size`. */
orthic_status value_from_json(runtime *r, const json_t *json, input_size *size, value *made);
