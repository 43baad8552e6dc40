/* The values of expressions. */
#pragma once

#include "template/render/renderer.h"

/* Refuses a value that `is_scoped`. */
orthic_status evaluate_node(renderer *m, const node *n, value *made);
/* For a use that ends before the present scope does. */
orthic_status evaluate_scoped(renderer *m, const node *n, value *made);
