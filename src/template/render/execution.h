/* Running statements. */
#pragma once

#include "template/syntax/tree.h"

/* Writes the output of a template's `root` scope. `variables` is a dict. */
orthic_status execute_template(runtime *r, const node *root, int slot_count, value variables);
