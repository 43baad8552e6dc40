#include "support/runs.h"

#include <stdlib.h>
#include <string.h>

#include "files/files.h"

run_report report;

void enter_folder_with_text(void) {
    enter_fresh_folder();
    write_corpus("text.txt", 6000);
}

static void append(char *text, size_t room, const char *more, const char *separator) {
    const size_t used = strlen(text);
    snprintf(text + used, room - used, "%s%s", used ? separator : "", more);
}

static void record(const orthic_event *event, void *user) {
    assert_true(user == &report);
    if (event->kind == ORTHIC_EVENT_NOTICE)
        append(report.notices, sizeof report.notices, event->message, "\n");
    if (event->kind == ORTHIC_EVENT_VALIDATION)
        report.val_loss = event->loss;
    if (event->kind != ORTHIC_EVENT_PROGRESS)
        return;
    report.step = event->step, report.last_loss = event->loss;
    if (event->step == 1)
        report.first_loss = event->loss;
    if (report.on_progress)
        report.on_progress(event->step);
}

static bool should_stop(void *user) {
    (void)user;
    return report.stop_at > 0 && report.step >= report.stop_at && report.checks_before_stop-- <= 0;
}

static orthic_status set_all(orthic_settings *settings, const char *pairs) {
    char copy[1024], *rest;
    snprintf(copy, sizeof copy, "%s", pairs);
    for (char *key = strtok_r(copy, " ", &rest); key; key = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(key, '=');
        *value++ = '\0';
        TRY(orthic_settings_set(settings, key, value, &error));
    }
    return ORTHIC_OK;
}

orthic_status train(const char *out, const char *changes) {
    report = (run_report){.stop_at = report.stop_at,
                          .checks_before_stop = report.checks_before_stop,
                          .on_progress = report.on_progress};
    orthic_settings *settings;
    assert_ok(orthic_settings_create(&settings, &error));
    assert_ok(set_all(
        settings, "data=text.txt model_dim=16 n_layer=2 n_head=2 sequence_length=12 batch_size=4 "
                  "num_iterations=10 warmup_ratio=0.2 warmdown_ratio=0.3 val_loss_every=0 "
                  "log_every=5 threads=2 lr=0.02 init_scheme=dion "
                  "mu=0.95 embedding_lr_scale=1 head_lr_scale=1"));
    assert_ok(orthic_settings_set(settings, "out", out, &error));
    const orthic_callbacks callbacks = {sizeof callbacks, record, should_stop, &report};
    orthic_status status = set_all(settings, changes);
    if (status == ORTHIC_OK)
        status = orthic_train(settings, &callbacks, &error);
    orthic_settings_destroy(settings);
    report.stop_at = report.checks_before_stop = 0, report.on_progress = NULL;
    return status;
}

enum { LIST_BYTES = 1024 };

static orthic_status add_name(const char *folder, const char *name, void *list,
                              orthic_error *unused) {
    (void)folder, (void)unused;
    append(list, LIST_BYTES, name, " ");
    return ORTHIC_OK;
}

const char *checkpoint_names(const char *run) {
    char *list = guarded_bytes(LIST_BYTES);
    assert_ok(folder_visit(path_join(run, "checkpoints").text, add_name, list, &error));
    return list;
}

const char *metric_steps(const char *run) {
    char *list = guarded_bytes(LIST_BYTES), *rest, item[32];
    for (char *line = strtok_r(read_text(path_join(run, "metrics.jsonl").text), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        snprintf(item, sizeof item, "%ld%s", strtol(line + strlen("{\"step\":"), NULL, 10),
                 strstr(line, "val_loss") ? "v" : "");
        append(list, LIST_BYTES, item, " ");
    }
    return list;
}
