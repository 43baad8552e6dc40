/* Finds the turns of a long conversation without rendering all of it again for each.
 *
 * A turn is located in a window of a few messages, together with the turn before it, whose true
 * place is known. If the true rendering goes on from there with the same bytes, that gives the
 * place. Otherwise turn_find searches the whole conversation. */
#pragma once

#include "data/chat/turns.h"

/* Start from {0}. It serves one conversation after another. */
typedef struct {
    turn_finder finder;
    bool has_earlier;
    size_t earlier_index; /* of the latest turn that was found */
    turn_span earlier;
} turn_window;

/* Before a conversation's first turn. */
static inline void turn_window_reset(turn_window *window) { window->has_earlier = false; }
static inline void turn_window_free(turn_window *window) { turn_finder_free(&window->finder); }

/* As turn_find, for ascending indices. */
orthic_status turn_window_find(turn_window *window, turn_finder *whole, size_t index,
                               turn_span *span, orthic_error *error);
