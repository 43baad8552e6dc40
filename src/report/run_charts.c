#include "report/run_charts.h"

#include <math.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "report/plot.h"

typedef struct {
    const char *title, *y_label;
    size_t field; /* of a step_record */
    bool is_validation, y_from_zero;
} chart_kind;

#define FIELD(name) .field = offsetof(step_record, name)
static const chart_kind kinds[] = {
    {.title = "Validation loss", .y_label = "nats per token", FIELD(loss), .is_validation = true},
    {.title = "Validation bits per byte",
     .y_label = "bits per byte",
     FIELD(bits_per_byte),
     .is_validation = true},
    {.title = "Loss", .y_label = "nats per token of a training batch", FIELD(loss)},
    {.title = "Speed",
     .y_label = "tokens per second",
     FIELD(tokens_per_second),
     .y_from_zero = true},
    {.title = "Memory", .y_label = "GiB", FIELD(memory_gib), .y_from_zero = true},
};

static const char *const x_labels[] = {[AGAINST_STEPS] = "step",
                                       [AGAINST_TOKENS] = "tokens trained on",
                                       [AGAINST_TIME] = "seconds of training"};

static double x_of(const step_record *record, plot_axis against) {
    return against == AGAINST_STEPS    ? record->step
           : against == AGAINST_TOKENS ? record->tokens
                                       : record->seconds;
}

/* Returns whether the series has a point. An untrained model's loss would squeeze all later ones
 * into a corner, so it is left out if there are two or more of those. */
static bool fill_series(const run_log *run, const chart_kind *kind, plot_axis against,
                        plot_point *points, plot_series *series) {
    const byte_buffer *records = kind->is_validation ? &run->log.validations : &run->log.steps;
    const step_record *all = records_of(records);
    const int64_t count = record_count(records);
    const bool skips_start =
        kind->is_validation && count > 2 && all[0].step == 0 && all[0].loss > 1.5 * all[1].loss;
    bool has_point = false;
    *series = (plot_series){.name = run->name, .points = points, .marked = kind->is_validation};
    for (int64_t i = skips_start; i < count; i++) {
        const double y = *(const double *)((const char *)&all[i] + kind->field);
        points[series->count++] = (plot_point){.x = x_of(&all[i], against), .y = y};
        has_point |= isfinite(y);
    }
    return has_point;
}

static int fill_charts(const run_log *runs, int count, plot_axis against, plot_point *points,
                       plot_series *series, plot *charts) {
    int drawn = 0;
    for (const chart_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++, series += count) {
        bool has_point = false;
        for (int i = 0; i < count; points += series[i++].count)
            has_point |= fill_series(&runs[i], kind, against, points, &series[i]);
        if (has_point || !kind->is_validation)
            charts[drawn++] = (plot){.title = kind->title,
                                     .x_label = x_labels[against],
                                     .y_label = kind->y_label,
                                     .series = series,
                                     .series_count = count,
                                     .y_from_zero = kind->y_from_zero};
    }
    return drawn;
}

orthic_status run_logs_plot(const run_log *runs, int count, plot_axis against, const char *path,
                            orthic_error *error) {
    int64_t records = 1;
    for (const run_log *run = runs; run < runs + count; run++) {
        const int64_t steps = record_count(&run->log.steps);
        records += max_i64(steps, record_count(&run->log.validations));
        for (int64_t i = 0; i < steps; i++)
            if (isnan(x_of(&records_of(&run->log.steps)[i], against)))
                return FAIL(error, ORTHIC_BAD_DATA,
                            "%s does not count its tokens, so it can be drawn only against steps; "
                            "a run's folder counts them",
                            run->name);
    }
    plot charts[COUNT_OF(kinds)];
    plot_point *points = calloc((size_t)records, COUNT_OF(kinds) * sizeof *points);
    plot_series *series = calloc((size_t)count + 1, COUNT_OF(kinds) * sizeof *series);
    const orthic_status status =
        points && series
            ? plot_write(path, charts, fill_charts(runs, count, against, points, series, charts),
                         error)
            : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the plot");
    free(points);
    free(series);
    return status;
}
