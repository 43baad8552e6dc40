/* Going through values, measuring, slicing and joining them. */
#pragma once

#include "template/values/value.h"

/* Its items are computed when it is made, so it may be read only once. */
typedef struct generator {
    value items;
    bool is_used;
} generator;

/* What iteration yields, as a list, a tuple or a range. */
orthic_status value_items(runtime *r, value v, value *sequence);

static inline value item_at(value sequence, int64_t index) {
    return sequence.kind == VALUE_RANGE ? int_value(sequence.integer + index * sequence.step)
                                        : sequence.items[index];
}

/* A fresh list of the same, which the caller may rearrange through `items`. */
orthic_status copy_items(runtime *r, value v, value **items, value *list);
orthic_status generator_over(runtime *r, value list, value *made);

orthic_status value_length(runtime *r, value v, int64_t *length);
/* `bounds` are the start, the stop and the step, each None if left out. */
orthic_status value_slice(runtime *r, value v, const value bounds[3], value *made);

/* Of two strings, lists or tuples. Appending to the last result again and again takes linear time.
 */
orthic_status concatenate(runtime *r, value a, value b, value *made);
orthic_status repeat(runtime *r, value v, int64_t times, value *made);
