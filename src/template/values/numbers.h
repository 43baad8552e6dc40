/* Python's int within 64 bits and its finite floats: their order and their text, in any locale. */
#pragma once

#include "template/values/value.h"

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Refuses an int beyond 2^53, on which Python would not compute as a float does. */
orthic_status number_as_real(runtime *r, value number, double *real);
/* Refuses an infinity. */
orthic_status real_value(runtime *r, double real, value *made);
/* Gives -1, 0 or 1. */
orthic_status number_order(runtime *r, value a, value b, int *order);

/* An int or a float from a sign, digits, a point and an exponent; None if `text` is no such. */
orthic_status number_parse(runtime *r, value text, value *number);
orthic_status write_real(runtime *r, double real);
