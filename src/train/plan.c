#include <inttypes.h>
#include <stdlib.h>

#include "train/run_schedule.h"
#include "train/trainer.h"

static orthic_status open_data(trainer *t, orthic_error *error) {
    run_settings *s = &t->state.settings;
    const corpus *data = &t->data;
    TRY(corpus_open(s->data.text, t->out.text, s->raw_bytes, &t->data, error));
    if (data->train_count <= s->sequence_length || data->count - data->train_count < 2)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the data %s is too short: it has %s tokens to train on and %s held out, and "
                    "sequence_length %" PRId64 " needs %s and 2",
                    s->data.text, count_text(data->train_count).text,
                    count_text(data->count - data->train_count).text, s->sequence_length,
                    count_text(s->sequence_length + 1).text);
    if (s->vocab_size == 0)
        s->vocab_size = data->vocab_size;
    t->state.data_fingerprint = data->fingerprint;
    t->model.tokens = !data->is_text ? TOKENS_IDS
                      : s->raw_bytes ? TOKENS_RAW_BYTES
                                     : TOKENS_TEXT_BYTES;
    return corpus_check_vocabulary(data, s->vocab_size, error);
}

static orthic_status check_same_run(const trainer *t, orthic_error *error) {
    const run_state *before = &t->folder.newest;
    const run_settings *now = &t->state.settings;
    if (before->data_fingerprint != t->state.data_fingerprint &&
        before->settings.raw_bytes == now->raw_bytes)
        return FAIL(error, ORTHIC_INVALID,
                    "the data %s is not what the run in %s trained on; use that data, or choose "
                    "another out",
                    now->data.text, t->out.text);
    const option *changed = settings_first_change(&before->settings, now);
    if (changed)
        return FAIL(
            error, ORTHIC_INVALID,
            "%s holds a different run: its %s is %s, not %s; keep that, or choose another out",
            t->out.text, changed->name, option_format(changed, &before->settings).text,
            option_format(changed, now).text);
    if (now->num_iterations < before->step)
        return FAIL(error, ORTHIC_INVALID,
                    "num_iterations is %" PRId64 ", but the run in %s has done %" PRId64
                    " steps already",
                    now->num_iterations, t->out.text, before->step);
    return ORTHIC_OK;
}

/* A run goes on from its newest checkpoint. If its length changes after its cooldown has begun, it
 * goes on from where that began, provided that checkpoint is still there. */
static orthic_status choose_start(trainer *t, orthic_error *error) {
    const run_settings settings = t->state.settings;
    const run_state *newest = &t->folder.newest;
    const path_text cooldown = checkpoint_path(t->out.text, newest->cooldown_step);
    t->state = *newest;
    if (settings.num_iterations != newest->settings.num_iterations) {
        if (!t->folder.has_checkpoint)
            return FAIL(error, ORTHIC_BAD_DATA, "the run in %s cannot go further: %s is missing",
                        t->out.text, checkpoint_path(t->out.text, newest->step).text);
        if (newest->step > newest->cooldown_step && path_exists(cooldown.text))
            TRY(run_state_read(cooldown.text, &t->state, error));
    }
    t->state.settings = settings;
    if (!path_exists(checkpoint_path(t->out.text, t->state.best_step).text))
        t->state.best_step = NO_STEP, t->state.best_val_loss = NAN;
    return ORTHIC_OK;
}

static orthic_status plan_schedule(trainer *t, orthic_error *error) {
    run_state *state = &t->state;
    const int64_t length = state->settings.num_iterations;
    TRY(run_schedule(&state->settings, &t->schedule, error));
    if (t->folder.has_run)
        t->schedule.t_warmup = state->warmup_steps;
    state->warmup_steps = t->schedule.t_warmup;
    if (!t->folder.has_run || length != t->folder.newest.settings.num_iterations)
        state->cooldown_step = max_i64(
            state->step, (int64_t)fmin((double)length, schedule_cooldown_start(&t->schedule)));
    return ORTHIC_OK;
}

static orthic_status resolve_settings(trainer *t, const orthic_settings *given, bool dry_run,
                                      orthic_error *error) {
    run_settings *s = &t->state.settings;
    TRY(settings_resolve(given, NULL, s, error));
    t->out = s->out;
    if (!t->out.text[0] && !dry_run)
        return FAIL(error, ORTHIC_INVALID,
                    "out is not set; name a folder for the run, as in --out runs/book");
    if (t->out.text[0])
        TRY(run_folder_open(t->out.text, !dry_run, &t->folder, error));
    if (t->folder.has_run)
        TRY(settings_resolve(given, &t->folder.newest.settings, s, error));
    if (!s->data.text[0] && (!dry_run || t->folder.has_run))
        return FAIL(error, ORTHIC_INVALID,
                    "data is not set; name a text file or a folder, as in --data book.txt");
    return ORTHIC_OK;
}

orthic_status trainer_plan(trainer *t, const orthic_settings *given, bool dry_run,
                           orthic_error *error) {
    t->state = (run_state){
        .validated_step = NO_STEP, .best_step = NO_STEP, .val_loss = NAN, .best_val_loss = NAN};
    run_settings *s = &t->state.settings;
    TRY(resolve_settings(t, given, dry_run, error));
    t->model.config = (model_config){s->vocab_size ? s->vocab_size : BYTE_VOCAB, s->model_dim,
                                     s->n_layer, s->n_head, s->sequence_length};
    TRY(model_config_check(&t->model.config, error));
    if (s->data.text[0]) {
        TRY(open_data(t, error));
        t->model.config.vocab_size = s->vocab_size;
    }
    if (t->folder.has_run) {
        TRY(check_same_run(t, error));
        TRY(choose_start(t, error));
    }
    TRY(plan_schedule(t, error));
    orthic_context_options options = orthic_context_defaults();
    options.threads = (int32_t)s->threads;
    return orthic_context_create(&options, &t->context, error);
}
