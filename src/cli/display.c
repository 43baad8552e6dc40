#include "cli/display.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/number_text.h"
#include "base/sizes.h"
#include "base/system.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "distributed/ranks.h"

/* mpirun gives each rank a terminal, wherever its own output goes. */
static bool is_terminal(int file) {
    const char *kind = getenv("TERM");
    return isatty(file) && launcher_ranks() == 1 && !(kind && strcmp(kind, "dumb") == 0);
}

display display_open(void) {
    const char *no_colour = getenv("NO_COLOR");
    return (display){.coloured = is_terminal(STDOUT_FILENO) && !(no_colour && *no_colour),
                     .has_bar = is_terminal(STDERR_FILENO)};
}

void display_close(display *screen) {
    if (screen->bar_is_shown)
        fputs("\r\033[K", stderr);
    screen->bar_is_shown = false;
}

static void draw_bar(display *screen) {
    const orthic_event *e = &screen->progress;
    const double now = system_seconds();
    const bool is_rows = e->kind == ORTHIC_EVENT_GENERATION;
    if (!screen->has_bar || (e->step == 0 && !is_rows))
        return;
    char line[256] = "", detail[64];
    snprintf(detail, sizeof detail, is_rows ? "%.0f tokens/s" : "loss %.3f",
             is_rows ? e->tokens_per_second : e->loss);
    const double left = (double)(e->total_steps - e->step) * (now - screen->first_time) /
                        (double)max_i64(1, e->step - screen->first_step);
    struct winsize size;
    const int columns =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    const int64_t width = min_i64(40, max_i64(0, columns - 55)),
                  filled = width * e->step / e->total_steps;
    memset(line, '-', (size_t)width);
    memset(line, '#', (size_t)filled);
    snprintf(line + width, sizeof line - (size_t)width,
             " %3" PRId64 "%%  %s %" PRId64 "/%" PRId64 "  %s  %s left",
             100 * e->step / e->total_steps, is_rows ? "row" : "step", e->step, e->total_steps,
             detail, e->step > screen->first_step ? seconds_text(left).text : "?");
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    screen->bar_is_shown = true, screen->drawn_time = now;
}

/* A step or a validation, in torchtitan's format and colours. */
static void print_line(const display *screen, const orthic_event *e) {
#define COLOUR(code) (screen->coloured ? "\033[" code "m" : "")
    const double loss = isnan(e->loss) ? NAN : e->loss; /* never "-nan" */
    if (e->kind == ORTHIC_EVENT_STEP)
        printf("%sstep: %2" PRId64 "  %sloss: %8.5f  %sgrad_norm: %7.4f  ", COLOUR("31"), e->step,
               COLOUR("32"), loss, COLOUR("38;2;180;60;0"), fabs(e->grad_norm));
    else
        printf("%svalidate step: %2" PRId64 "  %sloss: %7.4f  ", COLOUR("33"), e->step,
               COLOUR("32"), loss);
    printf("%smemory: %5.2fGiB(%.2f%%)  %stps: %s", COLOUR("38;2;54;234;195"),
           (double)e->memory_bytes / (1 << 30),
           100 * (double)e->memory_bytes / (double)e->total_memory_bytes, COLOUR("34"),
           count_text(llround(e->tokens_per_second)).text);
    const int64_t hundredths = llround(e->flops_per_second / 1e10);
    if (e->kind == ORTHIC_EVENT_STEP)
        printf("  %stflops: %s.%02d  %smfu: %.2f%%", COLOUR("36"),
               count_text(hundredths / 100).text, (int)(hundredths % 100), COLOUR("35"),
               100 * e->flops_per_second / e->peak_flops_per_second);
    if (e->ranks > 1)
        printf("  %stotal_tps: %s", COLOUR("34"),
               count_text(llround(e->tokens_per_second * e->ranks)).text);
    printf("%s\n", COLOUR("39"));
    fflush(stdout);
#undef COLOUR
}

void display_event(const orthic_event *event, void *user) {
    display *screen = user;
    if (event->kind == ORTHIC_EVENT_PROGRESS || event->kind == ORTHIC_EVENT_GENERATION) {
        if (screen->progress.total_steps == 0)
            screen->first_step = event->step, screen->first_time = system_seconds();
        screen->progress = *event;
        if (system_seconds() - screen->drawn_time >= 0.1)
            draw_bar(screen);
        return;
    }
    display_close(screen);
    if (event->kind == ORTHIC_EVENT_NOTICE)
        print_message(stderr, "%s", event->message);
    else
        print_line(screen, event);
    if (screen->progress.step < screen->progress.total_steps)
        draw_bar(screen);
}

orthic_callbacks display_callbacks(display *screen) {
    return (orthic_callbacks){.struct_size = sizeof(orthic_callbacks),
                              .on_event = display_event,
                              .should_stop = signal_should_stop,
                              .user = screen};
}
