/* Jinja's expressions, with its order of precedence. */
#pragma once

#include "template/syntax/parser.h"

orthic_status parse_expression(parser *p, node **made);
/* One expression, or a tuple without brackets. Unless `takes_if`, it stops before an `if`. */
orthic_status parse_tuple(parser *p, bool takes_if, node **made);
/* A filter's name and arguments. Replaces `operand` by the filter. */
orthic_status parse_filter(parser *p, node **operand);
