/* The tables of dicts and namespaces. A key is a string, a number, None or undefined. */
#pragma once

#include "template/values/value.h"

/* An empty dict with room for `capacity` keys. It grows beyond that. */
orthic_status dict_create(runtime *r, int64_t capacity, value *made);
/* `found` is NULL if the key is absent. */
orthic_status dict_find(runtime *r, const dictionary *dict, value key, const value **found);
orthic_status dict_set(runtime *r, dictionary *dict, value key, value item);
