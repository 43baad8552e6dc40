#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/summary_table.h"
#include "report/plot.h"
#include "train/checkpoint/run_state.h"

typedef struct {
    const char *plot, *log_file;
    bool json;
} report_flags;

static const option flags[] = {
    {FLAG(report_flags, plot, OPTION_STRING),
     .help = "Draw loss, speed and memory into this SVG file."},
    {FLAG(report_flags, json, OPTION_SWITCH), .preset = "false", .help = "Print JSON."},
    {FLAG(report_flags, log_file, OPTION_STRING),
     .help = "One more log, as torchao's parser takes it."},
};

enum { CHARTS = 3 };

/* Each array has a place for every log; `series` has one in each chart. */
typedef struct {
    int count;
    const char **paths;
    summary_row *rows;
    plot_series *series;
} report;

/* As Python prints a float. */
static option_text float_text(double value) {
    option_text text = option_format(&(option){.kind = OPTION_REAL}, &value);
    if (!strpbrk(text.text, ".e"))
        memcpy(text.text + strlen(text.text), ".0", sizeof ".0");
    return text;
}

static bool ran_in_float8(const char *path) {
    run_state state;
    return run_state_read(path, &state, NULL) == ORTHIC_OK &&
           is_float8((precision_kind)state.settings.precision);
}

static orthic_status add_series(const report *r, int index, const byte_buffer *records,
                                orthic_error *error) {
    const step_record *all = (const step_record *)records->data;
    const int64_t count = records->count / (int64_t)sizeof *all;
    for (int chart = 0; chart < CHARTS; chart++) {
        plot_point *points = calloc((size_t)count, sizeof *points);
        if (!points)
            return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the plot");
        for (int64_t i = 0; i < count; i++)
            points[i] = (plot_point){all[i].step, chart == 0   ? all[i].loss
                                                  : chart == 1 ? all[i].tokens_per_second
                                                               : all[i].memory_gib};
        r->series[chart * r->count + index] = (plot_series){r->rows[index].name, points, count};
    }
    return ORTHIC_OK;
}

static orthic_status read_log(const report *r, int index, bool plots, orthic_error *error) {
    const char *path = r->paths[index];
    const bool is_piped = strcmp(path, "-") == 0;
    summary_row *row = &r->rows[index];
    *row = (summary_row){is_piped ? "standard input" : path,
                         path_is_folder(path) && ran_in_float8(path)};
    byte_buffer records = {0};
    orthic_status status = step_log_read(is_piped ? "/dev/stdin" : path, &records, error);
    if (status == ORTHIC_OK)
        status = step_log_summarize(row->name, &records, &row->summary, error);
    if (status == ORTHIC_OK && plots)
        status = add_series(r, index, &records, error);
    free(records.data);
    return status;
}

static orthic_status make_report(const command *self, char **arguments, report *r,
                                 orthic_error *error) {
    report_flags given = {0};
    TRY(arguments_parse(self, arguments, (argument_targets){&given, NULL, r->paths, &r->count},
                        error));
    if (given.log_file)
        r->paths[r->count++] = given.log_file;
    if (r->count == 0 && isatty(STDIN_FILENO))
        return FAIL(error, ORTHIC_INVALID, "name a log; usage: orthic %s %s", self->name,
                    self->synopsis);
    if (r->count == 0)
        r->paths[r->count++] = "-";
    for (int i = 0; i < r->count; i++)
        TRY(read_log(r, i, given.plot, error));
    const plot charts[CHARTS] = {
        {"Loss", "step", "nats per token", r->series, r->count},
        {"Speed", "step", "tokens per second", r->series + r->count, r->count, true},
        {"Memory", "step", "GiB", r->series + 2 * (size_t)r->count, r->count, true}};
    if (given.plot)
        TRY(plot_write(given.plot, charts, CHARTS, error));
    if (given.json)
        return summary_print_json("log", r->rows, r->count, error);
    if (r->count > 1)
        summary_print_table("log", r->rows, r->count);
    else
        printf("Median Tokens/Second (excluding step 1): %s\nMax Memory Usage: %s GiB\n",
               float_text(r->rows->summary.median_tokens_per_second).text,
               float_text(r->rows->summary.peak_memory_gib).text);
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    size_t room = 1;
    while (arguments[room - 1])
        room++;
    report r = {0, (const char **)calloc(room, sizeof(const char *)), calloc(room, sizeof *r.rows),
                calloc(room * CHARTS, sizeof *r.series)};
    const orthic_status status = r.paths && r.rows && r.series
                                     ? make_report(self, arguments, &r, error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the report");
    for (size_t i = 0; r.series && i < room * CHARTS; i++)
        free((void *)r.series[i].points);
    free((void *)r.paths);
    free(r.rows);
    free(r.series);
    return status;
}

const command report_command = {
    "report",
    "LOG_OR_DIR ... [--plot FILE.svg]",
    "Print the speed and memory of runs and torchtitan logs; - is a pipe.",
    {flags, COUNT_OF(flags)},
    run};
