/* A run from start to end, and what it tells the user on the way. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/system.h"
#include "io/metrics.h"
#include "train/run_schedule.h"
#include "train/trainer.h"

static void describe_data(const trainer *t) {
    const run_settings *s = &t->state.settings;
    const corpus *data = &t->data;
    const corpus_source *source = &data->main;
    const stream_counts *read = &source->counts;
    const int64_t unread = source->files.count - read->files;
    char skipped[80] = "", documents[80] = "";
    if (unread > 0)
        snprintf(skipped, sizeof skipped, " (skipped %s %s)", count_text(unread).text,
                 source->is_text ? "binary" : "others");
    if (read->json_files > 0)
        snprintf(documents, sizeof documents, "%s document%s in ", count_text(read->documents).text,
                 plural(read->documents));
    const bool is_apart = s->val_data.text[0];
    notice(
        &t->callbacks, "data: %s %s from %s%s %s%s%s in %s; %s%s held out%s%s",
        count_text(is_apart ? data->train_count : data->count).text,
        t->model.tokens < TOKENS_IDS ? "bytes" : "tokens", documents, count_text(read->files).text,
        !source->is_text   ? "shard"
        : read->json_files ? "file"
                           : "text file",
        plural(read->files), skipped, s->data.text,
        is_apart                 ? ""
        : data->has_own_held_out ? "the validation shards' "
                                 : "the last ",
        count_text(data->count - data->train_count).text, is_apart ? " in " : "", s->val_data.text);
}

static void mention_dropout(const trainer *t) {
    orthic_error names = {0};
    const char *key;
    json_t *value;
    json_object_foreach (t->model.inherited, key, value)
        if ((strstr(key, "dropout") || strstr(key, "pdrop")) && strncmp(key, "summary", 7) != 0 &&
            json_number_value(value) > 0)
            error_suffix(&names, ORTHIC_INVALID, "%s%.60s", *names.message ? ", " : "", key);
    if (*names.message)
        notice(&t->callbacks, "Orthic trains without dropout, so these are ignored: %s",
               names.message);
}

static void describe(const trainer *t) {
    const run_settings *s = &t->state.settings;
    if (s->data.text[0])
        describe_data(t);
    notice(&t->callbacks,
           "model: %s parameters; arch %s, n_layer %" PRId64 ", n_head %" PRId64
           ", model_dim %" PRId64 ", vocab_size %" PRId64,
           count_text(model_parameter_count(&t->model.config)).text, setting_text(s, "arch").text,
           s->n_layer, s->n_head, s->model_dim, t->model.config.vocab_size);
    if (t->init.text[0]) {
        notice(&t->callbacks, "fine-tuning %s at lr %g", t->init.text, s->lr);
        mention_dropout(t);
    }
    if (s->n_expert > 0)
        notice(&t->callbacks,
               "experts: %" PRId64 " of hidden width %" PRId64 " in each layer, %" PRId64
               " for each token",
               s->n_expert, model_hidden_dim(&t->model.config), s->n_active_expert);
    notice(&t->callbacks,
           "run: %s steps of %" PRId64 " x %" PRId64 " tokens with %s; %d thread%s, %s, about %s",
           count_text(s->num_iterations).text, s->batch_size, s->sequence_length,
           setting_text(s, "optimizer").text, t->context->threads, plural(t->context->threads),
           isa_name(t->context->isa), bytes_text(trainer_bytes(t)).text);
    if (s->precision != PRECISION_FP32)
        notice(&t->callbacks, "precision %s: %s", setting_text(s, "precision").text,
               precision_remark(t->context, (precision_kind)s->precision));
    if (s->ignored_keys.text[0])
        notice(&t->callbacks, "these keys have no effect here: %s", s->ignored_keys.text);
    warn_of_schedule(s, &t->schedule, &t->callbacks);
}

static void conclude(const trainer *t) {
    const run_state *state = &t->state;
    const run_settings *s = &state->settings;
    notice(&t->callbacks, "done in %s: validation loss %.4f; the model is in %s",
           seconds_text(system_seconds() - t->started).text, state->val_loss, t->out.text);
    if (state->best_step != state->step && state->best_step != NO_STEP)
        notice(&t->callbacks, "the lowest validation loss was %.4f%s, in %s", state->best_val_loss,
               s->val_sample_tokens ? " on a sample" : "",
               checkpoint_path(t->out.text, state->best_step).text);
    if (s->time_optimizer && t->timed_steps > 0)
        notice(&t->callbacks, "a step took %.2f ms for the gradients and %.2f ms for the optimizer",
               1e3 * t->gradient_seconds / (double)t->timed_steps,
               1e3 * t->optimizer_seconds / (double)t->timed_steps);
    const int64_t pass = steps_per_pass(&t->data, s);
    if (s->num_iterations < pass)
        notice(
            &t->callbacks,
            "this run saw %.2g%% of one pass over its data; to train longer, run the same command "
            "with --num_iterations %" PRId64 " (one pass) or more",
            fmin(99, 100.0 * (double)s->num_iterations / (double)pass), pass);
}

static orthic_status resume(trainer *t, orthic_error *error) {
    const run_state *newest = &t->folder.newest;
    const run_settings *before = &newest->settings, *now = &t->state.settings;
    const bool new_length = !same_length(before, now);
    if (new_length && (t->state.step < newest->step || run_is_finished(newest))) {
        path_text archive;
        TRY(checkpoint_archive(t->out.text, newest, t->state.step, &archive, error));
        notice(&t->callbacks, "the model of step %" PRId64 " and its metrics are kept in %s",
               newest->step, archive.text);
    }
    notice(&t->callbacks, "resuming from step %" PRId64 "%s, for %" PRId64 " steps in all",
           t->state.step, t->state.step < newest->step ? ", where the cooldown began" : "",
           now->num_iterations);
    if (new_length && t->state.step > newest->cooldown_step)
        notice(&t->callbacks,
               "warning: the checkpoint of step %" PRId64 ", where the cooldown began, is gone; "
               "the run goes on from weights that have cooled down",
               newest->cooldown_step);
    if (min_i64(before->device_batch_size, now->batch_size) != t->batch.sequences)
        notice(&t->callbacks,
               "device_batch_size has changed: the batches are the same, their rounding is not");
    if (new_length && run_is_finished(&t->state)) /* the last validation takes more tokens */
        t->state.validated_step = min_i64(t->state.validated_step, t->state.step - 1);
    /* From here on the checkpoint speaks for the new length. */
    return run_state_write(checkpoint_path(t->out.text, t->state.step).text, &t->state, error);
}

/* A newer checkpoint that is about to be set aside must be whole too: it may outlive the final
 * model. */
static orthic_status load_source(trainer *t, orthic_error *error) {
    const checkpoint_tensors tensors = tensors_of(t);
    const char *run = t->out.text;
    const int64_t newest = t->folder.newest.step;
    if (!t->folder.has_run)
        return checkpoint_load(t->source.text, &tensors, error);
    if (t->state.step == newest && !t->folder.is_complete)
        return advise_on_checkpoint(run, newest, checkpoint_load(t->source.text, &tensors, error),
                                    error);
    orthic_status status = ORTHIC_OK;
    if (t->state.step < newest && t->folder.has_checkpoint)
        status = checkpoint_load(checkpoint_path(run, newest).text, &tensors, error);
    if (status == ORTHIC_OK)
        status = checkpoint_load(t->source.text, &tensors, error);
    return t->state.step < newest
               ? error_suffix(error, status, "; move that checkpoint away to go on from another")
               : status;
}

static orthic_status load(trainer *t, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    TRY(trainer_check_memory(t, error));
    TRY(trainer_allocate(t, error));
    if (t->source.text[0])
        return load_source(t, error);
    if (t->init.text[0])
        TRY(model_read_weights(t->init.text, &t->model.config, t->weights, error));
    else
        model_initialize(t->context, &t->model.config, (init_scheme)s->init_scheme,
                         (uint64_t)s->seed, t->weights);
    return optimizer_reset(t->context, &t->optimizer, error);
}

/* Nothing in the folder changes until the checkpoint has proved whole. */
static orthic_status start(trainer *t, orthic_error *error) {
    run_settings *s = &t->state.settings;
    TRY(load(t, error));
    TRY(run_folder_claim(&t->folder, error));
    describe(t);
    make_absolute(&s->data);
    make_absolute(&s->val_data);
    if (t->folder.has_run)
        TRY(resume(t, error));
    else if (t->source.text[0])
        notice(&t->callbacks, "branching from step %" PRId64 " of %s", t->state.step,
               t->source.text);
    const double cooldown = floor(schedule_cooldown_start(&t->schedule));
    if (t->state.step == t->state.cooldown_step && (double)t->state.step > cooldown)
        notice(&t->callbacks,
               "warning: the cooldown begins at step %.0f, so the run joins it midway", cooldown);
    return metrics_rewind(path_join(t->out.text, METRICS_FILE).text, t->state.step,
                          t->state.validated_step, error);
}

static orthic_status confirm_finished(trainer *t, orthic_error *error) {
    const int64_t bytes = model_parameter_count(&t->model.config) * (int64_t)sizeof(float);
    t->memory = memory_allocate(bytes);
    if (!t->memory)
        return OUT_OF_MEMORY(error, bytes, "the weights");
    TRY(error_suffix(error, model_read_weights(t->out.text, &t->model.config, t->memory, error),
                     "%s",
                     t->folder.has_checkpoint
                         ? "; remove it, and this command restores it from the last checkpoint"
                         : ""));
    notice(&t->callbacks,
           "the run in %s has already finished its %" PRId64 " steps, with validation loss %.4f; "
           "nothing changed. To train longer, raise --num_iterations",
           t->out.text, t->state.step, t->state.val_loss);
    return ORTHIC_OK;
}

static orthic_status train(trainer *t, orthic_error *error) {
    const bool can_restore =
        t->folder.has_checkpoint && !path_exists(path_join(t->out.text, MODEL_FILE).text);
    if (t->folder.is_complete && same_length(&t->state.settings, &t->folder.newest.settings) &&
        !can_restore)
        return confirm_finished(t, error);
    TRY(start(t, error));
    TRY(trainer_loop(t, error));
    TRY(model_save(t->out.text, &t->model, t->weights, error));
    TRY(run_state_write(t->out.text, &t->state, error)); /* last: it marks the run complete */
    conclude(t);
    return ORTHIC_OK;
}

/* `*made` is set first, to be destroyed whatever the status. */
static orthic_status trainer_create(const orthic_settings *settings,
                                    const orthic_callbacks *callbacks, bool dry_run, trainer **made,
                                    orthic_error *error) {
    trainer *t = *made = calloc(1, sizeof *t);
    if (!t)
        return OUT_OF_MEMORY(error, (int64_t)sizeof *t, "the trainer");
    t->started = system_seconds(), t->folder.lock = -1;
    if (!settings)
        return FAIL(error, ORTHIC_INVALID,
                    "settings is NULL; make them with orthic_settings_create");
    TRY(callbacks_read(callbacks, &t->callbacks, error));
    return trainer_plan(t, settings, dry_run, error);
}

static void trainer_destroy(trainer *t) {
    if (!t)
        return;
    transformer_destroy(t->net);
    free(t->memory);
    orthic_context_destroy(t->context);
    corpus_close(&t->data);
    model_description_free(&t->model);
    run_folder_close(&t->folder);
    free(t);
}

orthic_status orthic_train(const orthic_settings *settings, const orthic_callbacks *callbacks,
                           orthic_error *error) {
    trainer *t;
    orthic_status status = trainer_create(settings, callbacks, false, &t, error);
    if (status == ORTHIC_OK)
        status = train(t, error);
    trainer_destroy(t);
    return status;
}

orthic_status orthic_train_dry_run(const orthic_settings *settings,
                                   const orthic_callbacks *callbacks, int64_t *parameters,
                                   int64_t *memory_bytes, orthic_error *error) {
    trainer *t;
    const orthic_status status = trainer_create(settings, callbacks, true, &t, error);
    if (status == ORTHIC_OK) {
        describe(t);
        orthic_error shortage;
        if (trainer_check_memory(t, &shortage) != ORTHIC_OK)
            notice(&t->callbacks, "%s", shortage.message);
        if (parameters)
            *parameters = model_parameter_count(&t->model.config);
        if (memory_bytes)
            *memory_bytes = trainer_bytes(t);
    }
    trainer_destroy(t);
    return status;
}

static orthic_status try_out(trainer *t, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    if (t->out.text[0])
        return FAIL(error, ORTHIC_INVALID, "out is set, but a benchmark writes nothing");
    if (!s->data.text[0]) {
        t->state.settings.vocab_size = t->model.config.vocab_size;
        TRY(corpus_generate(size_mul(s->num_iterations * s->batch_size + 2, s->sequence_length),
                            2 * s->sequence_length, s->vocab_size, &t->data, error));
    }
    TRY(load(t, error));
    describe(t);
    return trainer_steps(t, error);
}

orthic_status trainer_try_out(const orthic_settings *given, const orthic_callbacks *callbacks,
                              orthic_error *error) {
    trainer *t;
    orthic_status status = trainer_create(given, callbacks, true, &t, error);
    if (status == ORTHIC_OK)
        status = try_out(t, error);
    trainer_destroy(t);
    return status;
}

orthic_status planned_schedule(const orthic_settings *given, run_settings *settings,
                               orthic_schedule *schedule, orthic_error *error) {
    trainer *t;
    const orthic_status status = trainer_create(given, NULL, true, &t, error);
    if (status == ORTHIC_OK)
        *settings = t->state.settings, *schedule = t->schedule;
    trainer_destroy(t);
    return status;
}
