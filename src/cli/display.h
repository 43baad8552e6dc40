/* Shows a run's events: step lines on standard output; notices and, on a terminal, a progress bar
 * on standard error. */
#pragma once

#include "orthic/train.h"

typedef struct {
    bool coloured, has_bar, bar_is_shown;
    orthic_event progress; /* the latest progress event */
    int64_t first_step;    /* of the first progress event, which came at first_time */
    double first_time, drawn_time;
} display;

display display_open(void);
void display_close(display *screen);

/* Callbacks that show events on `screen`, and that stop the call after a caught signal. */
orthic_callbacks display_callbacks(display *screen);

/* For orthic_callbacks, with the display as `user`. */
void display_event(const orthic_event *event, void *user);
