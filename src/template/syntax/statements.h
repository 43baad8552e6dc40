/* Jinja's statements. */
#pragma once

#include "template/syntax/parser.h"

/* All the tokens, as a scope. */
orthic_status parse_template(parser *p, node **made);
