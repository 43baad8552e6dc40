#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/summary_table.h"
#include "formats/model_files.h"
#include "report/run_charts.h"
#include "train/checkpoint/run_state.h"

typedef struct {
    const char *plot, *log_file;
    int against; /* a plot_axis, or -1 */
    bool json;
} report_flags;

static const option flags[] = {
    {FLAG(report_flags, plot, OPTION_STRING),
     .help = "Draw the losses, bits per byte, speed and memory into this SVG file."},
    {FLAG(report_flags, against, OPTION_CHOICE), .choices = "steps, tokens, time",
     .synonyms = "step, steps, seconds, time", .is_optional = true, .preset = "",
     .help = "The plot's horizontal axis; steps unless given."},
    {FLAG(report_flags, json, OPTION_SWITCH), .preset = "false", .help = "Print JSON."},
    {FLAG(report_flags, log_file, OPTION_STRING),
     .help = "One more log, as torchao's parser takes it."},
};

/* Each array has an element for every log. */
typedef struct {
    int count;
    const char **paths;
    summary_row *rows;
    run_log *runs;
} report;

/* As Python prints a float. */
static option_text float_text(double value) {
    option_text text = option_format(&(option){.kind = OPTION_REAL}, &value);
    if (!strpbrk(text.text, ".e"))
        memcpy(text.text + strlen(text.text), ".0", sizeof ".0");
    return text;
}

static bool has_byte_tokens(const char *folder) {
    model_description model = {0};
    const bool has_bytes = model_read_description(folder, NULL, &model, NULL) == ORTHIC_OK &&
                           model.tokens < TOKENS_IDS;
    model_description_free(&model);
    return has_bytes;
}

/* Release 0.1 logged neither tokens nor bits per byte. They are derived from the run's settings
 * where possible. */
static void fill_in_from_run(const char *folder, const run_state *state, step_log *log) {
    const run_settings *s = &state->settings;
    const double step_tokens =
        state->has_conversations ? NAN : (double)(s->batch_size * s->sequence_length);
    const int64_t count = record_count(&log->validations);
    step_record *steps = records_of(&log->steps), *validations = records_of(&log->validations);
    for (int64_t i = 0; i < record_count(&log->steps); i++)
        if (isnan(steps[i].tokens))
            steps[i].tokens = steps[i].step * step_tokens;
    const bool has_bytes = count > 0 && isnan(validations->tokens) && has_byte_tokens(folder);
    for (step_record *v = validations; count > 0 && v < validations + count; v++) {
        if (!isnan(v->tokens))
            continue;
        v->is_sampled = s->val_sample_tokens > 0 && v->step < (double)s->num_iterations;
        v->tokens = v->step * step_tokens, v->bits_per_byte = has_bytes ? v->loss / M_LN2 : NAN;
    }
}

static orthic_status read_log(const char *path, run_log *run, summary_row *row,
                              orthic_error *error) {
    const bool is_piped = strcmp(path, "-") == 0;
    run_state state;
    row->name = run->name = is_piped ? "standard input" : path;
    TRY(step_log_read(is_piped ? "/dev/stdin" : path, &run->log, error));
    if (path_is_folder(path) && run_state_read(path, &state, NULL) == ORTHIC_OK) {
        row->is_emulated = is_float8((precision_kind)state.settings.precision);
        fill_in_from_run(path, &state, &run->log);
    }
    step_log_time(&run->log);
    return step_log_summarize(row->name, &run->log, &row->summary, error);
}

static void print_validation(FILE *stream, const char *which, const step_record *v,
                             bool is_sampled) {
    fprintf(stream, "%s Validation Loss: %.4f at step %.0f", which, v->loss, v->step);
    if (!isnan(v->bits_per_byte))
        fprintf(stream, ", %.4f bits per byte", v->bits_per_byte);
    fputs(is_sampled ? ", on a sample of the held-out tokens\n" : "\n", stream);
}

/* For a log of torchtitan, standard output is exactly that of torchao's parser. */
static void print_one(const step_summary *s, const step_log *log) {
    printf("Median Tokens/Second (excluding step 1): %s\nMax Memory Usage: %s GiB\n",
           float_text(s->median_tokens_per_second).text, float_text(s->peak_memory_gib).text);
    if (!s->has_validation)
        return;
    FILE *stream = log->has_prefix ? stderr : stdout;
    fflush(stdout);
    print_validation(stream, "Best", &s->best_validation, best_is_sampled(s));
    print_validation(stream, "Last", &s->last_validation, false);
}

static orthic_status make_report(const command *self, char **arguments, report *r,
                                 orthic_error *error) {
    report_flags given = {0};
    TRY(arguments_parse(self, arguments, (argument_targets){&given, NULL, r->paths, &r->count},
                        error));
    if (given.against >= 0 && !given.plot)
        return refuse_missing(self, "plot", error);
    if (given.log_file)
        r->paths[r->count++] = given.log_file;
    if (r->count == 0 && isatty(STDIN_FILENO))
        return FAIL(error, ORTHIC_INVALID, "name a log; usage: orthic %s %s", self->name,
                    self->synopsis);
    if (r->count == 0)
        r->paths[r->count++] = "-";
    for (int i = 0; i < r->count; i++)
        TRY(read_log(r->paths[i], &r->runs[i], &r->rows[i], error));
    if (given.plot)
        TRY(run_logs_plot(r->runs, r->count,
                          given.against < 0 ? AGAINST_STEPS : (plot_axis)given.against, given.plot,
                          error));
    if (given.json)
        return summary_print_json("log", r->rows, r->count, error);
    if (r->count > 1)
        summary_print_table("log", r->rows, r->count);
    else
        print_one(&r->rows->summary, &r->runs->log);
    return ORTHIC_OK;
}

static orthic_status run(const command *self, char **arguments, orthic_error *error) {
    const size_t room = argument_count(arguments) + 1;
    report r = {.paths = (const char **)calloc(room, sizeof(const char *)),
                .rows = calloc(room, sizeof *r.rows),
                .runs = calloc(room, sizeof *r.runs)};
    const orthic_status status = r.paths && r.rows && r.runs
                                     ? make_report(self, arguments, &r, error)
                                     : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the report");
    for (size_t i = 0; r.runs && i < room; i++)
        step_log_free(&r.runs[i].log);
    free((void *)r.paths);
    free(r.rows);
    free(r.runs);
    return status;
}

const command report_command = {
    .name = "report",
    .synopsis = "LOG_OR_DIR ... [--plot FILE.svg [--against steps|tokens|time]]",
    .summary = "Compare the losses, speed and memory of runs and torchtitan logs; - is a pipe.",
    .flags = {flags, COUNT_OF(flags)},
    .run = run,
};
