/* Each precision trains in a child process, so that its peak memory is its own. The parent never
 * starts a thread. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/display.h"
#include "cli/summary_table.h"
#include "train/api_train.h"

enum { MAX_RUNS = 32 };

typedef struct {
    const char *precision;
    int64_t steps, batch_size;
    bool json;
} bench_flags;

enum { STEPS_FLAG = 1, BATCH_FLAG = 2 };
static const option flags[] = {
    {FLAG(bench_flags, precision, OPTION_STRING),
     .help = "Precisions between commas. Unless given: bf16 and the recipe in FLOAT8_RECIPE, or "
             "else fp32,bf16,int16,int8,auto."},
    {FLAG(bench_flags, steps, OPTION_INTEGER), .least = 2, .most = 1e9, .alias = "num_iterations",
     .help = "Steps of each run. Unless given: STEPS, or else 100."},
    {FLAG(bench_flags, batch_size, OPTION_INTEGER), .least = 1, .most = 1e6,
     .help = "Sequences a step. Unless given: BATCH_SIZE, or else 1."},
    {FLAG(bench_flags, json, OPTION_SWITCH), .preset = "false", .help = "Print JSON."},
};

typedef struct {
    display screen;
    step_log log;
    orthic_error failure;
    step_summary summary;
} trial;

static void on_event(const orthic_event *e, void *user) {
    trial *t = user;
    if (e->kind != ORTHIC_EVENT_STEP) {
        display_event(e, &t->screen);
        return;
    }
    const step_record record = {.step = (double)e->step,
                                .loss = e->loss,
                                .tokens_per_second = e->tokens_per_second,
                                .memory_gib = (double)e->memory_bytes / (1 << 30)};
    if (!isfinite(e->loss + e->grad_norm))
        error_set(&t->failure, ORTHIC_NOT_FINITE, "step %" PRId64 " is not finite; lower lr",
                  e->step);
    buffer_append(&t->log.steps, &record, sizeof record, &t->failure);
}

static bool has_failed(void *user) { return ((trial *)user)->failure.status != ORTHIC_OK; }

static void run_child(const orthic_settings *settings, int answers) {
    trial t = {display_open()};
    orthic_error error;
    const orthic_callbacks callbacks = {sizeof callbacks, on_event, has_failed, &t};
    if (trainer_benchmark(settings, &callbacks, &error) != ORTHIC_OK && !has_failed(&t))
        t.failure = error;
    display_close(&t.screen);
    if (!has_failed(&t))
        step_log_summarize("the run", &t.log, &t.summary, &t.failure);
    _exit(write(answers, &t, sizeof t) != sizeof t);
}

static orthic_status measure(const orthic_settings *settings, step_summary *summary,
                             orthic_error *error) {
    int ends[2];
    if (pipe(ends) != 0)
        return IO_FAILURE(error, "make", "a pipe");
    const pid_t child = fork();
    if (child == 0)
        run_child(settings, ends[1]);
    const orthic_status status = child < 0 ? IO_FAILURE(error, "start", "a process") : ORTHIC_OK;
    close(ends[1]);
    trial t;
    int ending = 0;
    if (child > 0)
        waitpid(child, &ending, 0);
    const bool has_answered = read(ends[0], &t, sizeof t) == sizeof t;
    close(ends[0]);
    TRY(status);
    if (!has_answered)
        return FAIL(error, ORTHIC_IO, "its process ended early: %s",
                    WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : "it gave no result");
    *summary = t.summary;
    return has_failed(&t) ? FAIL(error, t.failure.status, "%s", t.failure.message) : ORTHIC_OK;
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* A flag beats the variable, which beats `preset`. */
static orthic_status settle_count(const option *flag, const char *name, const char *preset,
                                  const char *key, bench_flags *given, orthic_settings *settings,
                                  orthic_error *error) {
    if (*(int64_t *)((char *)given + flag->offset) == 0)
        TRY(error_prefix(error,
                         option_parse(flag, variable(name) ? variable(name) : preset, given, error),
                         "%s: ", name));
    return orthic_settings_set(settings, key, option_format(flag, given).text, error);
}

/* The rows' names point into `list`. */
static orthic_status list_runs(const char *given, option_text *list, summary_row *rows, int *count,
                               orthic_error *error) {
    const char *recipe = variable("FLOAT8_RECIPE");
    if (given || !recipe)
        snprintf(list->text, sizeof list->text, "%s", given ? given : "fp32,bf16,int16,int8,auto");
    else
        snprintf(list->text, sizeof list->text, "bf16,%s%.100s",
                 strncmp(recipe, "float8_", 7) == 0 || strcmp(recipe, "mxfp8") == 0 ? ""
                                                                                    : "float8_",
                 recipe);
    char *rest;
    for (const char *name = strtok_r(list->text, ", ", &rest); name;
         name = strtok_r(NULL, ", ", &rest)) {
        run_settings parsed;
        const orthic_status status =
            option_parse(option_find(settings_table(), "precision"), name, &parsed, error);
        if (status != ORTHIC_OK && !given)
            return FAIL(error, status,
                        "FLOAT8_RECIPE is '%.100s'; it must be mxfp8, tensorwise, rowwise or "
                        "rowwise_with_gw_hp",
                        recipe);
        TRY(status);
        if (*count == MAX_RUNS)
            return FAIL(error, ORTHIC_INVALID, "precision lists more than %d runs", MAX_RUNS);
        rows[(*count)++] = (summary_row){name, is_float8((precision_kind)parsed.precision)};
    }
    return *count ? ORTHIC_OK
                  : FAIL(error, ORTHIC_INVALID, "precision is empty; name one, as in fp32");
}

static orthic_status run(const command *self, char **arguments, orthic_settings *settings,
                         orthic_error *error) {
    bench_flags given = {0};
    TRY(orthic_settings_set(settings, "device_batch_size", "1e6", error)); /* the batch at once */
    TRY(arguments_parse(self, arguments, (argument_targets){&given, settings}, error));
    TRY(orthic_settings_set(settings, "log_every", "1", error));
    TRY(settle_count(&flags[STEPS_FLAG], "STEPS", "100", "num_iterations", &given, settings,
                     error));
    TRY(settle_count(&flags[BATCH_FLAG], "BATCH_SIZE", "1", "batch_size", &given, settings, error));
    option_text list;
    summary_row rows[MAX_RUNS];
    int count = 0;
    TRY(list_runs(given.precision, &list, rows, &count, error));
    for (summary_row *row = rows; row < rows + count; row++) {
        TRY(orthic_settings_set(settings, "precision", row->name, error));
        TRY(error_prefix(error, measure(settings, &row->summary, error),
                         "the run in %s failed: ", row->name));
    }
    if (given.json)
        return summary_print_json("precision", rows, count, error);
    summary_print_table("precision", rows, count);
    return ORTHIC_OK;
}

const command bench_train_command = {
    .name = "bench train",
    .synopsis = "[--config NAME_OR_FILE] [--precision LIST] [--KEY VALUE ...]",
    .summary = "Compare the speed and memory of training in several precisions.",
    .flags = {flags, COUNT_OF(flags)},
    .run_with_settings = run,
};
