#include "template/render/loop.h"

#include "template/operators/sequences.h"

orthic_status loop_item(renderer *m, loop_state *loop, int64_t index, bool *exists, value *item) {
    activation *callers = m->active;
    m->active = loop->active;
    while (loop->count <= index && loop->tried < loop->source.count) {
        bool passed;
        loop->passed[loop->count] = item_at(loop->source, loop->tried++);
        TRY(loop->passes(m, loop->condition, &loop->passed[loop->count], &passed));
        loop->count += passed;
    }
    m->active = callers;
    if ((*exists = index >= 0 && index < loop->count))
        *item = loop->passed ? loop->passed[index] : item_at(loop->source, index);
    return ORTHIC_OK;
}

orthic_status loop_attribute(renderer *m, loop_state *loop, value name, value *found) {
    bool exists;
    *found = undefined_value(name);
    if (is_word(name, "index0") || is_word(name, "index")) {
        *found = int_value(loop->index + is_word(name, "index"));
    } else if (is_word(name, "first")) {
        *found = bool_value(loop->index == 0);
    } else if (is_word(name, "last")) {
        TRY(loop_item(m, loop, loop->index + 1, &exists, found));
        *found = bool_value(!exists);
    } else if (is_word(name, "previtem") || is_word(name, "nextitem")) {
        return loop_item(m, loop, loop->index + (is_word(name, "nextitem") ? 1 : -1), &exists,
                         found);
    } else if (is_word(name, "length") || is_word(name, "revindex") || is_word(name, "revindex0")) {
        TRY(loop_item(m, loop, INT64_MAX, &exists, found));
        const int64_t done = is_word(name, "length") ? 0 : loop->index + is_word(name, "revindex0");
        *found = int_value(loop->count - done);
    } else if (is_word(name, "depth0") || is_word(name, "depth")) {
        *found = int_value(is_word(name, "depth"));
    } else if (is_word(name, "cycle") || is_word(name, "changed")) {
        return REFUSE(m->r, "loop.%.*s", SHOWN(name));
    }
    return ORTHIC_OK;
}
