#include <inttypes.h>

#include "cli/command.h"
#include "cli/display.h"
#include "report/plot.h"
#include "train/api_train.h"
#include "train/plan/run_schedule.h"

enum { PLOT_POINTS = 2000 };

typedef struct {
    const char *plot;
} schedule_flags;

static const option flags[] = {
    {FLAG(schedule_flags, plot, OPTION_STRING),
     .help = "Also draw the schedule, into this SVG file."},
};

static orthic_status draw(const run_settings *s, const orthic_schedule *schedule, const char *path,
                          orthic_error *error) {
    plot_point points[PLOT_POINTS];
    const int64_t count = min_i64(PLOT_POINTS, s->num_iterations);
    for (int64_t i = 0; i < count; i++) {
        const int64_t step = (s->num_iterations - 1) * i / max_i64(1, count - 1);
        points[i] = (plot_point){(double)step, schedule_multiplier(schedule, step)};
    }
    const option_text name = setting_text(s, "scheduler.name");
    return plot_write(path,
                      &(plot){"Learning rate", "step", "multiplier",
                              &(plot_series){name.text, points, count}, 1, true},
                      1, error);
}

static orthic_status print_schedule(const command *self, char **arguments,
                                    orthic_settings *settings, orthic_error *error) {
    schedule_flags given = {0};
    run_settings s;
    orthic_schedule schedule;
    TRY(arguments_parse(self, arguments, (argument_targets){&given, settings}, error));
    TRY(planned_schedule(settings, &s, &schedule, error));
    if (given.plot)
        TRY(draw(&s, &schedule, given.plot, error));
    display screen = display_open();
    warn_of_schedule(&s, &schedule,
                     &(orthic_callbacks){.on_event = display_event, .user = &screen});
    puts("step,multiplier");
    for (int64_t step = 0; step < s.num_iterations && !ferror(stdout); step++)
        printf("%" PRId64 ",%.10g\n", step, schedule_multiplier(&schedule, step));
    return ORTHIC_OK;
}

const command schedule_command = {"schedule",
                                  "[--config NAME_OR_FILE] [--KEY VALUE ...] [--plot FILE.svg]",
                                  "Print each update's learning-rate multiplier as CSV.",
                                  {flags, COUNT_OF(flags)},
                                  .run_with_settings = print_schedule};
