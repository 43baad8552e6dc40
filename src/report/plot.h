/* Line charts as SVG. */
#pragma once

#include "files/files.h"

typedef struct {
    double x, y; /* a point that is not finite is left out */
} plot_point;

typedef struct {
    const char *name;
    const plot_point *points;
    int64_t count;
    bool marked; /* with a dot on each point */
} plot_series;

typedef struct {
    const char *title, *x_label, *y_label;
    const plot_series *series;
    int series_count;
    bool y_from_zero;
    bool follows_release_0_1; /* with the legend inside, to recognize a file of that release */
} plot;

/* One below the other. */
orthic_status plot_write(const char *path, const plot *charts, int count, orthic_error *error);
