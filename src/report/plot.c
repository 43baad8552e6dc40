#include "report/plot.h"

#include <math.h>

#include "base/sizes.h"
#include "files/c_locale.h"
#include "files/text.h"

enum {
    WIDTH = 760,
    HEIGHT = 440,
    LEFT = 70,
    RIGHT = 735,
    TOP = 45,
    BOTTOM = 385,
    MAX_POINTS = 2000
};

/* Okabe and Ito's palette, which the colour-blind can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000", "#999999"};

/* Runs from first * tick to last * tick, drawn from pixel `from` to pixel `to`. */
typedef struct {
    double tick, first, last, from, to;
} axis;

static axis axis_over(double low, double high, double from, double to) {
    if (low > high)
        low = 0, high = 1;
    if (high - low <= 1e-9 * fabs(high))
        high = low + fmax(1, fabs(low) / 10);
    const double rough = (high - low) / 8, power = pow(10, floor(log10(rough))),
                 ratio = rough / power;
    const double tick = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    return (axis){tick, floor(low / tick + 1e-9), ceil(high / tick - 1e-9), from, to};
}

static double pixel(const axis *a, double value) {
    return a->from + (a->to - a->from) * (value / a->tick - a->first) / (a->last - a->first);
}

static bool is_drawn(plot_point p) { return isfinite(p.x) && isfinite(p.y); }

static void write_label(FILE *svg, double x, double y, const char *attributes, const char *text) {
    fprintf(svg, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    for (utf8_filter filter = {0}; *text; text++) {
        char whole[8];
        for (int i = 0, count = utf8_filter_push(&filter, (unsigned char)*text, whole); i < count;
             i++)
            if (whole[i] == '<' || whole[i] == '>' || whole[i] == '&')
                fprintf(svg, "&#%d;", whole[i]);
            else
                fputc((unsigned char)whole[i] < 0x20 ? '?' : whole[i], svg);
    }
    fputs("</text>\n", svg);
}

static void write_grid(FILE *svg, const axis *a, bool is_x) {
    for (int i = 0; i <= (int)(a->last - a->first); i++) {
        const double value = (a->first + i) * a->tick, at = pixel(a, value);
        char number[32];
        snprintf(number, sizeof number, "%.10g", value);
        if (is_x)
            fprintf(svg, "<path d='M%.1f %dV%d' stroke='#e4e4e4'/>\n", at, TOP, BOTTOM);
        else
            fprintf(svg, "<path d='M%d %.1fH%d' stroke='#e4e4e4'/>\n", LEFT, at, RIGHT);
        write_label(svg, is_x ? at : LEFT - 8, is_x ? BOTTOM + 18 : at + 4,
                    is_x ? "text-anchor='middle'" : "text-anchor='end'", number);
    }
}

static void write_series(FILE *svg, const plot_series *series, int index, const axis *x,
                         const axis *y) {
    const char *colour = colours[index % COUNT_OF(colours)];
    const int64_t every = max_i64(1, ceil_div(series->count, MAX_POINTS));
    fprintf(svg, "<polyline fill='none' stroke='%s' stroke-width='1.6' points='", colour);
    for (int64_t i = 0; i < series->count; i++)
        if (is_drawn(series->points[i]) && (i % every == 0 || i == series->count - 1))
            fprintf(svg, "%.1f,%.1f ", pixel(x, series->points[i].x),
                    pixel(y, series->points[i].y));
    fputs("'/>\n", svg);
    for (int64_t i = 0; (series->marked || series->count == 1) && i < series->count; i += every)
        if (is_drawn(series->points[i]))
            fprintf(svg, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n",
                    pixel(x, series->points[i].x), pixel(y, series->points[i].y), colour);
    const int line = TOP + 16 + 18 * index;
    fprintf(svg, "<path d='M%d %dh22' stroke='%s' stroke-width='3'/>\n", RIGHT - 32, line - 4,
            colour);
    write_label(svg, RIGHT - 38, line, "text-anchor='end'", series->name);
}

static void write_chart(FILE *svg, const plot *chart) {
    plot_point low = {INFINITY, chart->y_from_zero ? 0 : INFINITY}, high = {-INFINITY, -INFINITY};
    for (const plot_series *s = chart->series; s < chart->series + chart->series_count; s++)
        for (int64_t i = 0; i < s->count; i++)
            if (is_drawn(s->points[i])) {
                low = (plot_point){fmin(low.x, s->points[i].x), fmin(low.y, s->points[i].y)};
                high = (plot_point){fmax(high.x, s->points[i].x), fmax(high.y, s->points[i].y)};
            }
    const axis x = axis_over(low.x, high.x, LEFT, RIGHT), y = axis_over(low.y, high.y, BOTTOM, TOP);
    write_grid(svg, &x, true);
    write_grid(svg, &y, false);
    write_label(svg, LEFT, TOP - 16, "font-size='16' font-weight='bold'", chart->title);
    write_label(svg, (LEFT + RIGHT) / 2.0, HEIGHT - 14, "text-anchor='middle'", chart->x_label);
    write_label(svg, -(TOP + BOTTOM) / 2.0, 20, "text-anchor='middle' transform='rotate(-90)'",
                chart->y_label);
    for (int i = 0; i < chart->series_count; i++)
        write_series(svg, &chart->series[i], i, &x, &y);
}

typedef struct {
    const plot *charts;
    int count;
} page;

static void write_page(FILE *svg, const void *argument) {
    const page *p = argument;
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, HEIGHT * p->count, WIDTH, HEIGHT * p->count);
    for (int i = 0; i < p->count; i++) {
        fprintf(svg, "<g transform='translate(0 %d)'>\n", HEIGHT * i);
        write_chart(svg, &p->charts[i]);
        fputs("</g>\n", svg);
    }
    fputs("</svg>\n", svg);
}

orthic_status plot_write(const char *path, const plot *charts, int count, orthic_error *error) {
    if (!path_has_extension(path, ".svg")) /* as in --plot *.log, which would replace a log */
        return FAIL(error, ORTHIC_INVALID, "the plot's name is %s; it must end in .svg", path);
    const locale_t callers = c_locale_enter();
    const orthic_status status = file_replace(path, write_page, &(page){charts, count}, error);
    c_locale_leave(callers);
    return status;
}
