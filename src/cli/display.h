/* Shows a run's events: step lines on standard output; notices and, on a terminal, a progress bar
 * on standard error. */
#pragma once

#include "orthic/train.h"

typedef struct {
    bool coloured, has_bar, bar_is_shown;
    orthic_event progress; /* the latest */
    int64_t first_step;    /* of the first progress, which came at first_time */
    double first_time, drawn_time;
} display;

display display_open(void);
void display_close(display *screen);

/* For orthic_callbacks, with the display as `user`. */
void display_event(const orthic_event *event, void *user);
