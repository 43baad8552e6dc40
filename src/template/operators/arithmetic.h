/* Python's arithmetic operators, and Jinja's `~`. */
#pragma once

#include "template/values/value.h"

typedef enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MODULO, POWER, JOIN } operation;

orthic_status operate(runtime *r, operation how, value a, value b, value *made);
/* Unary minus, or unary plus. */
orthic_status apply_sign(runtime *r, bool is_minus, value v, value *made);
