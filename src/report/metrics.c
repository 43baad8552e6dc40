#include "report/metrics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sizes.h"
#include "files/c_locale.h"
#include "files/document.h"
#include "ops/routing.h"
#include "report/plot.h"

enum { FORMAT_VERSION = 1 };

/* Nine digits tell all float32 values apart. */
static short_text number_text(double value) {
    short_text number = {"null"};
    if (isfinite(value))
        snprintf(number.text, sizeof number.text, "%.9g", value);
    return number;
}

static int format_line(const metric *line, char *text, size_t room) {
    int length = snprintf(text, room, "{\"step\": %" PRId64 ", \"elapsed\": %.3f, \"%s\": %s, ",
                          line->step, line->elapsed, line->is_validation ? "val_loss" : "loss",
                          number_text(line->loss).text);
    if (line->is_validation)
        length += snprintf(text + length, room - (size_t)length,
                           "\"bits_per_byte\": %s, \"val_tokens\": %.0f, ",
                           number_text(line->bits_per_byte).text, line->validated_tokens);
    else
        length += snprintf(text + length, room - (size_t)length,
                           "\"lr\": %s, \"grad_norm\": %s, \"tps\": %s, \"memory_gib\": %.4f, ",
                           number_text(line->lr).text, number_text(line->grad_norm).text,
                           number_text(line->tps).text, line->memory_gib);
    if (!isnan(line->tokens))
        length +=
            snprintf(text + length, room - (size_t)length, "\"tokens\": %.0f, ", line->tokens);
    if (!line->is_validation && line->ranks > 1)
        length += snprintf(text + length, room - (size_t)length,
                           "\"ranks\": %d, \"total_tps\": %s, \"sent_bytes\": %.0f, "
                           "\"sent_matrix_bytes\": %.0f, ",
                           line->ranks, number_text(line->tps * line->ranks).text, line->sent_bytes,
                           line->sent_matrix_bytes);
    if (line->n_expert > 0)
        length += snprintf(text + length, room - (size_t)length,
                           "\"balance_loss\": %s, \"max_expert_load\": %.6f, \"expert_load\": [",
                           number_text(line->balance_loss).text, line->max_expert_load);
    for (int64_t e = 0; e < line->n_expert; e++)
        length += snprintf(text + length, room - (size_t)length, "%.6f%s, ", line->expert_load[e],
                           e + 1 < line->n_expert ? "" : "]");
    return length + snprintf(text + length, room - (size_t)length, "\"format_version\": %d}\n",
                             FORMAT_VERSION);
}

orthic_status metrics_append(const char *path, const metric *line, orthic_error *error) {
    char text[1024 + sizeof "0.123456, " * MAX_EXPERTS];
    const locale_t callers = c_locale_enter();
    const int length = format_line(line, text, sizeof text);
    c_locale_leave(callers);
    const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0)
        return IO_FAILURE(error, "write", path);
    ssize_t done = 0, wrote = 0;
    while (done < length && (wrote = write(file, text + done, (size_t)(length - done))) > 0)
        done += wrote;
    const orthic_status status = done < length ? IO_FAILURE(error, "write", path) : ORTHIC_OK;
    close(file);
    return status;
}

/* Gets a line's step and loss, and its text with the line's end. */
typedef orthic_status line_function(const metric *line, const char *text, int64_t length,
                                    void *argument, orthic_error *error);

/* Skips an incomplete last line. One that is not ours has the step -1. A missing file has none. */
static orthic_status each_line(const char *path, line_function *visit, void *argument,
                               orthic_error *error) {
    byte_buffer file = {0};
    orthic_status status =
        path_exists(path) ? buffer_append_file(&file, path, INT64_MAX / 2, error) : ORTHIC_OK;
    for (int64_t at = 0, length; status == ORTHIC_OK && at < file.count; at += length) {
        const char *text = file.data + at, *end = memchr(text, '\n', (size_t)(file.count - at));
        if (!end)
            break;
        length = end + 1 - text;
        json_t *object;
        status = json_parse(path, text, length, 0, &object, NULL, error);
        const json_t *step = json_object_get(object, "step"),
                     *held_out = json_object_get(object, "val_loss");
        const metric line = {
            .step = json_is_integer(step) ? json_integer_value(step) : -1,
            .is_validation = held_out,
            .loss = json_to_double(held_out ? held_out : json_object_get(object, "loss"))};
        if (status == ORTHIC_OK)
            status = visit(&line, text, length, argument, error);
        json_decref(object);
    }
    free(file.data);
    return status;
}

typedef struct {
    int64_t step, validated_step;
    byte_buffer kept;
} rewind_job;

static orthic_status keep_if_early(const metric *line, const char *text, int64_t length,
                                   void *argument, orthic_error *error) {
    rewind_job *job = argument;
    const bool early = line->step <= (line->is_validation ? job->validated_step : job->step);
    return early && line->step >= 0 ? buffer_append(&job->kept, text, length, error) : ORTHIC_OK;
}

orthic_status metrics_rewind(const char *path, int64_t step, int64_t validated_step,
                             orthic_error *error) {
    rewind_job job = {.step = step, .validated_step = validated_step};
    orthic_status status = each_line(path, keep_if_early, &job, error);
    if (status == ORTHIC_OK)
        status = file_replace_bytes(path, job.kept.data, job.kept.count, error);
    free(job.kept.data);
    return status;
}

static orthic_status note_foreign(const metric *line, const char *text, int64_t length,
                                  void *has_foreign, orthic_error *error) {
    (void)text, (void)length, (void)error;
    *(bool *)has_foreign |= line->step < 0;
    return ORTHIC_OK;
}

orthic_status metrics_find_foreign(const char *path, bool *has_foreign, orthic_error *error) {
    *has_foreign = false;
    return each_line(path, note_foreign, has_foreign, error);
}

typedef struct {
    int64_t last_step;
    byte_buffer points[2]; /* of training, and of validation */
} plot_job;

static orthic_status add_point(const metric *line, const char *text, int64_t length, void *argument,
                               orthic_error *error) {
    (void)text, (void)length;
    plot_job *job = argument;
    if (line->step < 0 || line->step > job->last_step)
        return ORTHIC_OK;
    return buffer_append(&job->points[line->is_validation],
                         &(plot_point){(double)line->step, line->loss}, sizeof(plot_point), error);
}

orthic_status metrics_plot(const char *path, int64_t last_step, bool follows_release_0_1,
                           const char *svg_path, orthic_error *error) {
    plot_job job = {.last_step = last_step};
    const byte_buffer *points = job.points;
    plot_series series[2] = {{.name = "training"}, {.name = "validation", .marked = true}};
    orthic_status status = each_line(path, add_point, &job, error);
    for (int i = 0; i < 2; i++) {
        series[i].points = (const plot_point *)points[i].data;
        series[i].count = points[i].count / (int64_t)sizeof(plot_point);
    }
    const plot chart = {.title = "Loss",
                        .x_label = "step",
                        .y_label = "nats per token",
                        .series = series,
                        .series_count = 2,
                        .follows_release_0_1 = follows_release_0_1};
    if (status == ORTHIC_OK)
        status = plot_write(svg_path, &chart, 1, error);
    free(points[0].data);
    free(points[1].data);
    return status;
}
