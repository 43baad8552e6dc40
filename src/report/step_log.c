#include "report/step_log.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/select.h"
#include "data/rows/source.h"
#include "report/metrics.h"
#include "settings/options.h"

#define VALIDATION "validate "

/* A longer line is read through a sliding window that overlaps the one before. A line of
 * metrics.jsonl has its numbers within the first window. */
enum { WINDOW = 4096, LONGEST_RECORD = 1024 };

typedef struct {
    char text[WINDOW + 1]; /* without colour codes */
    int64_t first, count;  /* what lies before `first` has been read */
    bool in_code;
    step_log *log;
} line_window;

/* After `label` and blanks, and before `end`. Commas and a decimal fraction may be part of it. */
static double number_after(const char *from, const char *end, const char *label, const char *unit) {
    const char *at = strstr(from, label);
    if (!at || at >= end)
        return NAN;
    char digits[40];
    size_t count = 0;
    for (at += strlen(label), at += strspn(at, " \t"); count + 1 < sizeof digits; at++)
        if (*at && strchr("0123456789.-+eE", *at))
            digits[count++] = *at;
        else if (*at != ',' || !isdigit((unsigned char)at[1]))
            break;
    digits[count] = '\0';
    double value;
    return parse_number(digits, &value) && strncmp(at, unit, strlen(unit)) == 0 ? value : NAN;
}

static orthic_status add_record(step_log *log, bool is_validation, step_record record,
                                orthic_error *error) {
    if (!(record.step >= 0 && (is_validation ? !(record.loss < 0) : record.tokens_per_second >= 0)))
        return ORTHIC_OK;
    if (record.loss < 0) /* a pipeline's rank that has no loss */
        record.loss = NAN;
    return buffer_append(is_validation ? &log->validations : &log->steps, &record, sizeof record,
                         error);
}

static orthic_status read_metric(const line_window *line, orthic_error *error) {
#define MEMBER(name) number_after(line->text, line->text + line->count, "\"" name "\":", "")
    const bool is_validation = strstr(line->text, "\"val_loss\":");
    const step_record record = {.step = MEMBER("step"),
                                .loss = is_validation ? MEMBER("val_loss") : MEMBER("loss"),
                                .tokens_per_second = MEMBER("tps"),
                                .memory_gib = MEMBER("memory_gib"),
                                .tokens = MEMBER("tokens"),
                                .total_tokens_per_second = fmax(MEMBER("tps"), MEMBER("total_tps")),
                                .seconds = NAN,
                                .bits_per_byte = MEMBER("bits_per_byte"),
                                .validated_tokens = MEMBER("val_tokens")};
#undef MEMBER
    return add_record(line->log, is_validation, record, error);
}

/* Takes the records that start before `limit`; ranks may write into each other's lines. */
static orthic_status read_records(const line_window *line, int64_t limit, orthic_error *error) {
    static const char label[] = "step:", other[] = VALIDATION;
    const char *text = line->text, *last = text + line->count;
    if (strncmp(text, "{\"step\":", 8) == 0)
        return read_metric(line, error);
    for (const char *at = strstr(text + line->first, label), *next; at && at < text + limit;
         at = next) {
        next = strstr(at + 1, label);
        const char *end = next ? next : last;
        const bool is_validation = (size_t)(at - text) >= strlen(other) &&
                                   strncmp(at - strlen(other), other, strlen(other)) == 0;
        line->log->has_prefix |= is_validation && at > text + strlen(other);
        const double rate = number_after(at, end, "tps:", "");
        const step_record record = {.step = number_after(at, end, label, ""),
                                    .loss = number_after(at, end, "loss:", ""),
                                    .tokens_per_second =
                                        isnan(rate) ? number_after(at, end, "wps:", "") : rate,
                                    .memory_gib = number_after(at, end, "memory:", "GiB"),
                                    .tokens = NAN,
                                    .total_tokens_per_second = NAN,
                                    .seconds = NAN,
                                    .bits_per_byte = NAN,
                                    .validated_tokens = NAN};
        TRY(add_record(line->log, is_validation, record, error));
    }
    return ORTHIC_OK;
}

static orthic_status take_byte(line_window *line, char byte, orthic_error *error) {
    const bool ends_line = byte == '\n' || byte == '\r', was_in_code = line->in_code;
    line->in_code = byte == '\033' || (was_in_code && !ends_line && !isalpha((unsigned char)byte));
    if (!ends_line && !was_in_code && !line->in_code)
        line->text[line->count++] = (char)(byte ? byte : ' ');
    if (!ends_line && line->count < WINDOW)
        return ORTHIC_OK;
    line->text[line->count] = '\0';
    const int64_t done = ends_line ? line->count : WINDOW - LONGEST_RECORD;
    TRY(read_records(line, done, error));
    line->first = ends_line ? 0 : (int64_t)strlen(VALIDATION);
    line->count -= done - line->first;
    memmove(line->text, line->text + done - line->first, (size_t)line->count);
    return ORTHIC_OK;
}

static orthic_status take_source(text_source *source, line_window *line, orthic_error *error) {
    TRY(source_clean(source, error));
    for (;;) {
        for (int64_t i = 0; i < source_left(source); i++)
            TRY(take_byte(line, source_rest(source)[i], error));
        source_take(source, source_left(source));
        if (source->input.has_ended)
            return take_byte(line, '\n', error);
        TRY(source_fill(source, "a line", error));
    }
}

orthic_status step_log_read(const char *path, step_log *log, orthic_error *error) {
    const path_text file =
        path_is_folder(path) ? path_join(path, METRICS_FILE) : path_join("", path);
    if (path_is_folder(path) && !path_exists(file.text))
        return FAIL(error, ORTHIC_IO,
                    "%s is not a run's folder, since it has no " METRICS_FILE
                    "; if it holds runs, name each of them",
                    path);
    line_window line = {.log = log};
    text_source source = {0};
    orthic_status status = source_open(&source, file.text, true, false, error);
    if (status == ORTHIC_OK)
        status = take_source(&source, &line, error);
    source_free(&source);
    return status;
}

void step_log_free(step_log *log) {
    free(log->steps.data);
    free(log->validations.data);
}

/* A step line has the mean rate since the line before, and a validation may lie between two. */
void step_log_time(step_log *log) {
    step_record *steps = records_of(&log->steps), *validations = records_of(&log->validations),
                before = {0};
    const int64_t count = record_count(&log->steps);
    if (count > 0 && steps->step > 1) /* a branch: its trunk's time is not in this log */
        before.tokens = steps->tokens;
    for (int64_t i = 0, v = 0; i < count; before = steps[i++]) {
        const double rate = steps[i].total_tokens_per_second;
        steps[i].seconds = before.seconds + (steps[i].tokens - before.tokens) / rate;
        for (; v < record_count(&log->validations) &&
               (validations[v].step <= steps[i].step || i + 1 == count);
             v++)
            validations[v].seconds =
                fmax(0, before.seconds + (validations[v].tokens - before.tokens) / rate);
    }
}

static void summarize_validations(const byte_buffer *records, step_summary *s) {
    s->best_validation = s->last_validation =
        (step_record){.step = NAN, .loss = NAN, .bits_per_byte = NAN};
    for (int64_t i = 0; i < record_count(records); i++) {
        s->last_validation = records_of(records)[i];
        if (isnan(s->best_validation.loss) || s->last_validation.loss < s->best_validation.loss)
            s->best_validation = s->last_validation;
        s->has_validation = true;
    }
}

orthic_status step_log_summarize(const char *name, const step_log *log, step_summary *summary,
                                 orthic_error *error) {
    const step_record *all = records_of(&log->steps);
    const size_t count = (size_t)record_count(&log->steps);
    double *rates = malloc((count + 1) * sizeof *rates);
    if (!rates)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the steps of %s", name);
    size_t timed = 0;
    *summary = (step_summary){.last_loss = NAN};
    summarize_validations(&log->validations, summary);
    for (size_t i = 0; i < count; i++) {
        if (all[i].step != 1)
            rates[timed++] = all[i].tokens_per_second;
        if (all[i].step != summary->last_step || !isnan(all[i].loss))
            summary->last_loss = all[i].loss;
        summary->last_step = all[i].step;
        summary->peak_memory_gib = fmax(summary->peak_memory_gib, all[i].memory_gib);
    }
    sort_doubles(rates, timed);
    if (timed > 0)
        summary->median_tokens_per_second = (rates[(timed - 1) / 2] + rates[timed / 2]) / 2;
    free(rates);
    if (timed == 0)
        return FAIL(error, ORTHIC_BAD_DATA, "%s has %s", name,
                    count ? "no step after the first, so its run gives no speed"
                          : "no step lines, which look like 'step: 10 ... tps: 6,150'");
    return ORTHIC_OK;
}
