#include "report/plot.h"

#include <math.h>
#include <string.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "files/c_locale.h"
#include "files/text.h"

/* In pixels. No common font's digits are wider than CHARACTER at the size used. */
enum {
    WIDTH = 760,
    HEIGHT = 440, /* of a chart without its legend */
    LEFT = 70,
    RIGHT = 735,
    TOP = 45,
    BOTTOM = 385,
    CHARACTER = 9,
    LINE = 18,
    Y_TITLE_END = 30,
    LEGEND_CHARACTERS = 72,
    MAX_POINTS = 2000
};

/* Okabe and Ito's palette, which the colour-blind can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000", "#999999"};

/* Runs from first * tick to last * tick, drawn from pixel `from` to pixel `to`. */
typedef struct {
    double tick, first, last, from, to;
    double unit; /* that its numbers count, as `suffix` says */
    const char *suffix;
    int labelled_every;
} axis;

typedef struct {
    axis x, y;
} frame;

static axis axis_over(double low, double high, double from, double to) {
    if (low > high)
        low = 0, high = 1;
    if (high - low <= 1e-9 * fabs(high))
        high = low + fmax(1, fabs(low) / 10);
    const double rough = (high - low) / 8, power = pow(10, floor(log10(rough))),
                 ratio = rough / power;
    const double tick = power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    return (axis){.tick = tick,
                  .first = floor(low / tick + 1e-9),
                  .last = ceil(high / tick - 1e-9),
                  .from = from,
                  .to = to,
                  .unit = 1,
                  .suffix = "",
                  .labelled_every = 1};
}

static double pixel(const axis *a, double value) {
    return a->from + (a->to - a->from) * (value / a->tick - a->first) / (a->last - a->first);
}

static int tick_count(const axis *a) { return (int)(a->last - a->first) + 1; }

static short_text tick_text(const axis *a, int index) {
    const double value = (a->first + index) * a->tick;
    short_text number;
    snprintf(number.text, sizeof number.text, "%.10g%s", value / a->unit,
             value != 0 ? a->suffix : "");
    return number;
}

/* Writes long numbers as 250k or 1.5M, and returns the width of the longest. */
static double shorten_numbers(axis *a) {
    static const char *const suffixes[] = {"k", "M", "B", "T"};
    const double largest = fmax(fabs(a->first), fabs(a->last)) * a->tick;
    for (int i = 0; largest >= 1e5 && i < COUNT_OF(suffixes) && largest >= 1e3 * a->unit; i++)
        a->unit *= 1e3, a->suffix = suffixes[i];
    int64_t longest = 0;
    for (int i = 0; i < tick_count(a); i++)
        longest = max_i64(longest, (int64_t)strlen(tick_text(a, i).text));
    return (double)(CHARACTER * longest);
}

static bool is_drawn(plot_point p) { return isfinite(p.x) && isfinite(p.y); }

/* The margins grow with the numbers, so that those keep off the titles and off each other. */
static frame frame_of(const plot *chart) {
    plot_point low = {INFINITY, chart->y_from_zero ? 0 : INFINITY}, high = {-INFINITY, -INFINITY};
    for (const plot_series *s = chart->series; s < chart->series + chart->series_count; s++)
        for (int64_t i = 0; i < s->count; i++)
            if (is_drawn(s->points[i])) {
                low = (plot_point){fmin(low.x, s->points[i].x), fmin(low.y, s->points[i].y)};
                high = (plot_point){fmax(high.x, s->points[i].x), fmax(high.y, s->points[i].y)};
            }
    frame f = {.x = axis_over(low.x, high.x, LEFT, RIGHT),
               .y = axis_over(low.y, high.y, BOTTOM, TOP)};
    if (chart->follows_release_0_1)
        return f;
    const double x_width = shorten_numbers(&f.x);
    f.x.from = fmax(LEFT, Y_TITLE_END + shorten_numbers(&f.y) + 8);
    f.x.to = fmin(RIGHT, floor(WIDTH - x_width / 2));
    f.x.labelled_every =
        (int)ceil((x_width + CHARACTER) / (pixel(&f.x, f.x.tick) - pixel(&f.x, 0)));
    return f;
}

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

static void write_grid(FILE *svg, const frame *f, bool is_x) {
    const axis *a = is_x ? &f->x : &f->y;
    for (int i = 0; i < tick_count(a); i++) {
        const double at = pixel(a, (a->first + i) * a->tick);
        if (is_x)
            fprintf(svg, "<path d='M%.1f %dV%d' stroke='#e4e4e4'/>\n", at, TOP, BOTTOM);
        else
            fprintf(svg, "<path d='M%.0f %.1fH%.0f' stroke='#e4e4e4'/>\n", f->x.from, at, f->x.to);
        if (i % a->labelled_every == 0)
            write_label(svg, is_x ? at : f->x.from - 8, is_x ? BOTTOM + LINE : at + 4,
                        is_x ? "text-anchor='middle'" : "text-anchor='end'", tick_text(a, i).text);
    }
}

typedef struct {
    char text[64];
} stroke_text;

/* Once the colours are used up, they come again with dashes. */
static stroke_text stroke_of(int index) {
    stroke_text stroke;
    const int round = index / (int)COUNT_OF(colours);
    const int length = snprintf(stroke.text, sizeof stroke.text, "stroke='%s'",
                                colours[index % COUNT_OF(colours)]);
    if (round > 0)
        snprintf(stroke.text + length, sizeof stroke.text - (size_t)length,
                 " stroke-dasharray='%d'", 2 + 3 * (round % 3));
    return stroke;
}

static void write_series(FILE *svg, const plot_series *series, int index, const frame *f) {
    const int64_t every = max_i64(1, ceil_div(series->count, MAX_POINTS));
    fprintf(svg, "<polyline fill='none' %s stroke-width='1.6' points='", stroke_of(index).text);
    for (int64_t i = 0; i < series->count; i++)
        if (is_drawn(series->points[i]) && (i % every == 0 || i == series->count - 1))
            fprintf(svg, "%.1f,%.1f ", pixel(&f->x, series->points[i].x),
                    pixel(&f->y, series->points[i].y));
    fputs("'/>\n", svg);
    for (int64_t i = 0; (series->marked || series->count == 1) && i < series->count; i += every)
        if (is_drawn(series->points[i]))
            fprintf(svg, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n",
                    pixel(&f->x, series->points[i].x), pixel(&f->y, series->points[i].y),
                    colours[index % COUNT_OF(colours)]);
}

/* Paths differ at their ends, so a long name loses its start. */
static path_text legend_text(const char *name) {
    const char *start = name + strlen(name);
    for (int kept = 0; start > name && kept < LEGEND_CHARACTERS;)
        kept += (*--start & 0xc0) != 0x80;
    path_text text;
    snprintf(text.text, sizeof text.text, "%s%s", start > name ? "..." : "", start);
    return text;
}

/* The legend has a line for each series, below the chart. */
static void write_legend(FILE *svg, const plot *chart, int index) {
    const bool is_inside = chart->follows_release_0_1;
    const int line = (is_inside ? TOP + 16 : HEIGHT + 6) + LINE * index;
    fprintf(svg, "<path d='M%d %dh22' %s stroke-width='3'/>\n", is_inside ? RIGHT - 32 : LEFT,
            line - 4, stroke_of(index).text);
    write_label(svg, is_inside ? RIGHT - 38 : LEFT + 28, line,
                is_inside ? "text-anchor='end'" : "text-anchor='start'",
                legend_text(chart->series[index].name).text);
}

static int height_of(const plot *chart) {
    return HEIGHT + (chart->follows_release_0_1 ? 0 : LINE * chart->series_count);
}

static void write_chart(FILE *svg, const plot *chart) {
    const frame f = frame_of(chart);
    write_grid(svg, &f, true);
    write_grid(svg, &f, false);
    write_label(svg, f.x.from, TOP - 16, "font-size='16' font-weight='bold'", chart->title);
    write_label(svg, (f.x.from + f.x.to) / 2, HEIGHT - 14, "text-anchor='middle'", chart->x_label);
    write_label(svg, -(TOP + BOTTOM) / 2.0, 20, "text-anchor='middle' transform='rotate(-90)'",
                chart->y_label);
    for (int i = 0; i < chart->series_count; i++) {
        write_series(svg, &chart->series[i], i, &f);
        write_legend(svg, chart, i);
    }
}

typedef struct {
    const plot *charts;
    int count;
} page;

static void write_page(FILE *svg, const void *argument) {
    const page *p = argument;
    int height = 0;
    for (int i = 0; i < p->count; i++)
        height += height_of(&p->charts[i]);
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, height, WIDTH, height);
    for (int i = 0, top = 0; i < p->count; top += height_of(&p->charts[i++])) {
        fprintf(svg, "<g transform='translate(0 %d)'>\n", top);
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
