/* Gives each name its slot, and each filter and test its function. */
#pragma once

#include "template/syntax/tree.h"

/* `slot_count` is that of the code outside macros. */
orthic_status bind_template(runtime *r, node *root, int *slot_count);
