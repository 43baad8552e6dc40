#include "data/chat/turn_window.h"

enum { LEAST_MESSAGES = 16 }; /* with fewer, a window costs more than it saves */

/* Messages [first, end), after any system message and a user's message, since templates may require
 * one. NULL without memory. */
static json_t *window_messages(const turn_finder *whole, size_t first, size_t end) {
    const json_t *all = whole->conversation->messages;
    json_t *opening = json_array_get(all, 0),
           *messages = has_role(opening, "system") ? json_pack("[O]", opening) : json_array();
    messages = chat_template_append(whole->template, messages, "user", "?");
    for (size_t i = first; messages && i < end; i++)
        if (json_array_append(messages, json_array_get(all, i)))
            json_decref(messages), messages = NULL;
    return messages;
}

/* The window ends with one message after the turn, which lies `distance` after the earlier turn.
 * ORTHIC_BAD_DATA if the window does not give the place. */
static orthic_status locate(turn_window *w, const turn_finder *whole, const chat *window,
                            size_t distance, turn_span *span, orthic_error *error) {
    const size_t index = json_array_size(window->messages) - 2;
    turn_span earlier;
    TRY(turn_finder_start(&w->finder, whole->template, window, error));
    TRY(turn_find(&w->finder, index - distance, &earlier, error));
    TRY(turn_find(&w->finder, index, span, error));
    const int64_t shift = w->earlier.start - earlier.start, length = span->end - earlier.start;
    span->start += shift, span->end += shift;
    return earlier.end + shift == w->earlier.end && w->earlier.end <= span->start &&
                   span->end <= whole->text.count &&
                   memcmp(w->finder.text.data + earlier.start, whole->text.data + w->earlier.start,
                          (size_t)length) == 0
               ? ORTHIC_OK
               : ORTHIC_BAD_DATA;
}

orthic_status turn_window_find(turn_window *w, turn_finder *whole, size_t index, turn_span *span,
                               orthic_error *error) {
    const size_t count = json_array_size(whole->conversation->messages);
    orthic_status status = ORTHIC_BAD_DATA;
    if (w->has_earlier && count >= LEAST_MESSAGES && index + 1 < count) {
        const chat window = {.messages = window_messages(whole, w->earlier_index, index + 2),
                             .variables = whole->conversation->variables};
        TRY(chat_check_memory(!window.messages, error));
        status = locate(w, whole, &window, index - w->earlier_index, span, error);
        json_decref(window.messages);
    }
    TRY(status == ORTHIC_BAD_DATA ? turn_find(whole, index, span, error) : status);
    w->has_earlier = true, w->earlier_index = index, w->earlier = *span;
    return ORTHIC_OK;
}
