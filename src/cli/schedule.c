#include <inttypes.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/control_characters.h"
#include "cli/display.h"
#include "formats/run_layout.h"
#include "report/plot.h"
#include "train/api_train.h"
#include "train/checkpoint/run_folder.h"
#include "train/plan/run_schedule.h"

enum { PLOT_POINTS = 2000 };

typedef struct {
    const char *plot;
} schedule_flags;

static const option flags[] = {
    {FLAG(schedule_flags, plot, OPTION_STRING),
     .help = "Also draw the schedules, into this SVG file."},
};

typedef struct {
    path_text label;
    orthic_schedule schedule;
    int64_t steps;
    plot_point points[PLOT_POINTS];
} named_schedule;

/* Each array has an element for every schedule. */
typedef struct {
    const char **names;
    named_schedule *schedules;
    plot_series *series;
    int count;
    schedule_flags given;
} comparison;

/* A run's schedule comes from its saved settings, and flags do not apply. Its data is read only if
 * a time is in epochs. */
static orthic_status read_run(const char *run, orthic_settings *settings, run_settings *s,
                              orthic_schedule *schedule, orthic_error *error) {
    run_folder folder = {.lock = -1};
    const orthic_status status = run_folder_open(run, false, &folder, error);
    run_folder_close(&folder);
    TRY(status);
    if (!folder.has_run)
        return FAIL(error, ORTHIC_BAD_DATA, "this folder has no saved run");
    *s = folder.newest.settings;
    if (run_schedule(s, 0, folder.newest.warmup_steps, schedule, NULL) == ORTHIC_OK)
        return ORTHIC_OK;
    TRY(orthic_settings_set(settings, "out", run, error));
    return planned_schedule(settings, s, schedule, error);
}

/* `name` is a configuration, to which the flags apply, or a run's folder; or NULL. */
static orthic_status plan_one(const command *self, char **arguments, const comparison *c,
                              const char *name, orthic_settings *settings, named_schedule *made,
                              orthic_error *error) {
    run_settings s;
    const bool is_run = name && (path_exists(path_join(name, RUN_MARKER).text) ||
                                 path_exists(path_join(name, STATE_FILE).text));
    if (name && !is_run) {
        TRY(arguments_parse(self, arguments,
                            (argument_targets){&(schedule_flags){0}, settings, c->names, &(int){0}},
                            error));
        TRY(orthic_settings_load(settings, name, error));
    }
    const orthic_status status = is_run ? read_run(name, settings, &s, &made->schedule, error)
                                        : planned_schedule(settings, &s, &made->schedule, error);
    if (status != ORTHIC_OK)
        return error_prefix(error, status, "%s%s", name ? name : "", name ? ": " : "");
    made->steps = s.num_iterations;
    snprintf(made->label.text, sizeof made->label.text, "%.2000s%s%.100s", name ? name : "",
             name ? ": " : "", setting_text(&s, "scheduler.name").text);
    display screen = display_open();
    const orthic_callbacks callbacks = display_callbacks(&screen);
    warn_of_schedule(&s, &made->schedule, c->count > 1 ? name : NULL, &callbacks);
    return ORTHIC_OK;
}

static orthic_status draw(const comparison *c, orthic_error *error) {
    for (int i = 0; i < c->count; i++) {
        named_schedule *s = &c->schedules[i];
        const int64_t count = min_i64(PLOT_POINTS, s->steps);
        for (int64_t j = 0; j < count; j++) {
            const int64_t step = (s->steps - 1) * j / max_i64(1, count - 1);
            s->points[j] = (plot_point){(double)step, schedule_multiplier(&s->schedule, step)};
        }
        c->series[i] = (plot_series){.name = s->label.text, .points = s->points, .count = count};
    }
    const plot chart = {.title = "Learning rate",
                        .x_label = "step",
                        .y_label = "multiplier",
                        .series = c->series,
                        .series_count = c->count,
                        .y_from_zero = true};
    return plot_write(c->given.plot, &chart, 1, error);
}

/* The words before the name keep a spreadsheet from taking it for a formula. */
static void print_heading(const char *name) {
    path_text text = path_join("", name);
    mask_control_characters(text.text);
    const char *quote = strpbrk(text.text, ",\"") ? "\"" : "";
    printf(",%smultiplier of ", quote);
    for (const char *at = text.text; *at; at++)
        printf("%s%c", *at == '"' ? "\"" : "", *at);
    fputs(quote, stdout);
}

static void print_table(const comparison *c) {
    int64_t steps = 0;
    fputs(c->count > 1 ? "step" : "step,multiplier", stdout);
    for (int i = 0; i < c->count; i++) {
        steps = max_i64(steps, c->schedules[i].steps);
        if (c->count > 1)
            print_heading(c->names[i]);
    }
    for (int64_t step = 0; step < steps && !ferror(stdout); step++) {
        printf("\n%" PRId64, step);
        for (const named_schedule *s = c->schedules; s < c->schedules + c->count; s++)
            if (step < s->steps)
                printf(",%.10g", schedule_multiplier(&s->schedule, step));
            else
                putchar(',');
    }
    putchar('\n');
}

static orthic_status check_one_source(char **arguments, const comparison *c, orthic_error *error) {
    int configs = 0;
    for (; *arguments; arguments++)
        configs += strcmp(*arguments, "--config") == 0 || strncmp(*arguments, "--config=", 9) == 0;
    if (configs > 0 && c->count > 0)
        return FAIL(error, ORTHIC_INVALID,
                    "--config is given beside %s; name all schedules without that flag", *c->names);
    if (configs > 1)
        fputs("warning: only the last --config counts; to compare several, name them without the "
              "flag, as in orthic schedule a.yaml b.yaml\n",
              stderr);
    return ORTHIC_OK;
}

static orthic_status compare(const command *self, char **arguments, orthic_settings *settings,
                             comparison *c, orthic_error *error) {
    TRY(arguments_parse(self, arguments,
                        (argument_targets){&c->given, settings, c->names, &c->count}, error));
    TRY(check_one_source(arguments, c, error));
    c->count += c->count == 0;
    for (int i = 0; i < c->count; i++) {
        orthic_settings *own;
        TRY(orthic_settings_create(&own, error));
        const orthic_status status = plan_one(
            self, arguments, c, c->names[i], c->names[i] ? own : settings, &c->schedules[i], error);
        orthic_settings_destroy(own);
        TRY(status);
    }
    if (c->given.plot)
        TRY(draw(c, error));
    print_table(c);
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_settings *settings,
                         orthic_error *error) {
    const size_t room = argument_count(arguments) + 1;
    comparison c = {.names = (const char **)calloc(room, sizeof(const char *)),
                    .schedules = calloc(room, sizeof *c.schedules),
                    .series = calloc(room, sizeof *c.series)};
    const orthic_status status = c.names && c.schedules && c.series
                                     ? compare(self, arguments, settings, &c, error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the schedules");
    free((void *)c.names);
    free(c.schedules);
    free(c.series);
    return status;
}

const command schedule_command = {
    .name = "schedule",
    .synopsis = "[CONFIG_OR_RUN ...] [--KEY VALUE ...] [--plot FILE.svg]",
    .summary = "Print each update's learning-rate multiplier as CSV, for one schedule or several.",
    .flags = {flags, COUNT_OF(flags)},
    .run_with_settings = run,
    .listed_keys = " data out sequence_length num_iterations epochs max_duration batch_size "
                   "warmup_ratio warmdown_ratio scheduler "};
