/* A running `for`, and the attributes of `loop`. */
#pragma once

#include "template/render/renderer.h"

/* A loop's condition is tried on an item only when that is needed, as in jinja2: by then the body
 * may have changed what the condition reads. */
typedef struct loop_state {
    value source;  /* a list, a tuple or a range */
    value *passed; /* with a condition: the items that have passed it so far */
    int64_t tried, count, index;
    const node *condition; /* its scope */
    activation *active;
    orthic_status (*passes)(renderer *m, const node *condition, value *item, bool *passed);
} loop_state;

/* Whether the loop has an item at `index`, and which. */
orthic_status loop_item(renderer *m, loop_state *loop, int64_t index, bool *exists, value *item);
orthic_status loop_attribute(renderer *m, loop_state *loop, value name, value *found);
