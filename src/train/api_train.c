/* A run from start to end. Only rank 0 writes files and emits events. */
#include "train/api_train.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/system.h"
#include "files/file_sums.h"
#include "formats/export.h"
#include "generate/text_codec.h"
#include "model/initialize.h"
#include "report/metrics.h"
#include "train/checkpoint/loss_plot.h"
#include "train/checkpoint/user_files.h"
#include "train/examples.h"
#include "train/loop.h"
#include "train/memory.h"
#include "train/notices.h"
#include "train/plan/plan.h"
#include "train/plan/plan_length.h"
#include "train/plan/plan_model.h"
#include "train/plan/plan_ranks.h"
#include "train/plan/run_schedule.h"

static orthic_status resume(trainer *t, orthic_error *error) {
    const run_state *newest = &t->folder.newest;
    const run_settings *before = &newest->settings, *now = &t->state.settings;
    const bool new_length = !same_length(before, now);
    if (is_first(&t->ranks) && new_length &&
        (t->state.step < newest->step || run_is_finished(newest))) {
        path_text archive;
        TRY(checkpoint_archive(t->out.text, newest, t->state.step, &t->callbacks, &archive, error));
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
    if (new_length && now->ngram_order > 0 && !now->init.text[0] &&
        now->ngram_rows < ngram_rows_for_length(t))
        notice(&t->callbacks,
               "warning: the n-gram table keeps its %s rows; a new run of this length would get "
               "%s, and likely a lower loss",
               count_text(now->ngram_rows).text, count_text(ngram_rows_for_length(t)).text);
    if (min_i64(before->device_batch_size, ceil_div(now->batch_size, t->ranks.count)) !=
        trainer_micro_batch_size(t))
        notice(&t->callbacks,
               "device_batch_size has changed: the batches are the same, their rounding is not");
    else if (t->state.has_conversations && before->device_batch_tokens != now->device_batch_tokens)
        notice(&t->callbacks,
               "device_batch_tokens has changed: the batches are the same, their rounding is not");
    if (strcmp(newest->arithmetic.text, t->state.arithmetic.text) != 0)
        notice(&t->callbacks, "the arithmetic has changed, and the rounding with it; it was: %s",
               newest->arithmetic.text);
    if (new_length && run_is_finished(&t->state)) /* the last validation takes more tokens */
        t->state.validated_step = min_i64(t->state.validated_step, t->state.step - 1);
    if (!is_first(&t->ranks))
        return ORTHIC_OK;
    /* From here on, the checkpoint records the new num_iterations. */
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
    orthic_status status = ORTHIC_OK;
    if (t->state.step < newest && t->folder.has_checkpoint)
        status = checkpoint_load(checkpoint_path(run, newest).text, &tensors, error);
    if (status == ORTHIC_OK)
        status = checkpoint_load(t->source.text, &tensors, error);
    if (t->model.base.is_at_fault)
        return status;
    if (t->state.step == newest && !t->folder.is_complete)
        return advise_on_checkpoint(run, newest, status, error);
    return t->state.step < newest
               ? error_suffix(error, status, "; move that checkpoint away to go on from another")
               : status;
}

/* A tokenizer that cannot decode gives no bits per byte, but still trains. */
static orthic_status measure_tokens(trainer *t, orthic_error *error) {
    text_codec codec;
    orthic_error problem;
    orthic_status status = codec_open(&t->model, &codec, &problem);
    if (status == ORTHIC_OK)
        status = codec_measure_tokens(&codec, &t->token_bytes, &problem);
    codec_close(&codec);
    return status == ORTHIC_NO_MEMORY ? FAIL(error, status, "%s", problem.message) : ORTHIC_OK;
}

static orthic_status load(trainer *t, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    TRY(trainer_check_memory(t, error));
    /* Both parse the tokenizer, so they are done once, while memory is free. */
    if (t->out.text[0]) {
        TRY(export_description(&t->model, &t->exported, error));
        TRY(measure_tokens(t, error));
    }
    memory_trim();
    TRY(trainer_allocate(t, error));
    if (t->source.text[0])
        return load_source(t, error);
    if (t->init.text[0]) {
        adapters_initialize(t->context, &t->parameters, (uint64_t)s->seed);
        TRY(model_read_weights(t->context, t->init.text, &t->model, &t->parameters, error));
    } else {
        model_initialize(t->context, &t->parameters, (init_scheme)s->init_scheme,
                         (uint64_t)s->seed);
    }
    return optimizer_reset(t->context, &t->optimizer, error);
}

/* Nothing in the folder changes until the checkpoint has loaded without an error. */
static orthic_status start(trainer *t, orthic_error *error) {
    run_settings *s = &t->state.settings;
    TRY(ranks_agree(&t->ranks, load(t, error), error));
    TRY(check_ranks_match(t, error));
    if (is_first(&t->ranks))
        TRY(run_folder_acquire(&t->folder, error));
    trainer_describe(t);
    if (is_first(&t->ranks))
        TRY(user_files_keep_metrics(t->out.text, &t->callbacks, error));
    if (is_first(&t->ranks) &&
        t->folder.has_run) /* a plot of release 0.1 is recognized by these metrics */
        TRY(loss_plot_write(t->out.text, t->folder.newest.step, &t->callbacks, error));
    make_absolute(&s->out);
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
    if (!is_first(&t->ranks))
        return ORTHIC_OK;
    TRY(metrics_rewind(path_join(t->out.text, METRICS_FILE).text, t->state.step,
                       t->state.validated_step, error));
    return t->folder.has_run ? loss_plot_write(t->out.text, t->state.step, &t->callbacks, error)
                             : ORTHIC_OK;
}

/* Refuses if the user has replaced the final model or made it a link, since the checkpoints then
 * hold the only copy. */
static orthic_status remove_spare_checkpoints(const trainer *t, orthic_error *error) {
    const char *run = t->out.text, *name = model_weights_file(&t->model);
    const path_text model = path_join(run, name),
                    last = path_join(checkpoint_path(run, t->state.step).text, name);
    bool is_spare;
    TRY(files_compare(model.text, t->folder.has_checkpoint ? last.text : model.text, &is_spare,
                      error));
    if (!is_spare)
        return FAIL(error, ORTHIC_INVALID,
                    "%s is not as Orthic wrote it, so the checkpoints stay; "
                    "move it away to restore it first, or remove them yourself",
                    model.text);
    TRY(checkpoints_remove_all(run, &t->callbacks, error));
    trainer_describe_folder(t);
    return ORTHIC_OK;
}

static orthic_status confirm_finished(trainer *t, orthic_error *error) {
    parameter_table_freeze(&t->parameters);
    TRY(parameter_table_allocate(t->context, &t->parameters, error));
    const orthic_status status =
        model_read_weights(t->context, t->out.text, &t->model, &t->parameters, error);
    TRY(error_suffix(error, status, "%s",
                     t->folder.has_checkpoint && !t->model.base.is_at_fault
                         ? "; remove it, and this command restores it from the last checkpoint"
                         : ""));
    int64_t newest;
    TRY(checkpoint_before(t->out.text, INT64_MAX, &newest, error));
    const bool removes = t->state.settings.keep_checkpoints == 0 && newest != NO_STEP;
    notice(&t->callbacks,
           "the run in %s has already finished its %" PRId64 " steps, with validation loss %.4f%s",
           t->out.text, t->state.step, t->state.val_loss,
           removes                     ? ""
           : !t->folder.has_checkpoint ? "; nothing changed"
           : isnan(t->state.settings.epochs)
               ? "; nothing changed. To train longer, raise --num_iterations"
               : "; nothing changed. To train longer, raise --epochs");
    if (removes)
        return remove_spare_checkpoints(t, error);
    /* A kill may have cut the removal of the last checkpoint short. */
    return t->state.settings.keep_checkpoints == 0
               ? checkpoints_remove_all(t->out.text, &t->callbacks, error)
               : ORTHIC_OK;
}

static orthic_status write_model(const char *folder, const void *run, orthic_error *error) {
    const trainer *t = run;
    TRY(model_save(folder, &t->exported, &t->model.base, &t->parameters, error));
    return run_state_write(folder, &t->state, error); /* last: it marks the run complete */
}

static orthic_status train(trainer *t, orthic_error *error) {
    const bool can_restore = t->folder.has_checkpoint &&
                             model_is_missing_from(t->out.text, t->model.config.lora.rank > 0);
    bool is_done = t->folder.is_complete && !can_restore &&
                   same_length(&t->state.settings, &t->folder.newest.settings);
    ranks_broadcast(&t->ranks, &is_done, sizeof is_done);
    if (is_done)
        return is_first(&t->ranks) ? confirm_finished(t, error) : ORTHIC_OK;
    TRY(ranks_settle(&t->ranks, start(t, error), error));
    TRY(trainer_loop(t, error));
    if (!is_first(&t->ranks))
        return ORTHIC_OK;
    TRY(user_files_write_beside(t->out.text, write_model, t, &t->callbacks, error));
    if (t->state.settings.keep_checkpoints == 0)
        TRY(checkpoints_remove_all(t->out.text, &t->callbacks, error));
    trainer_conclude(t);
    if (t->state.has_conversations)
        trainer_show_examples(t);
    return ORTHIC_OK;
}

static orthic_status join(trainer *t, const orthic_settings *given, orthic_error *error) {
    TRY(settings_resolve(given, NULL, &t->state.settings, error));
    if (t->state.settings.dp_size != 1)
        TRY(ranks_join(&t->ranks, error));
    if (!is_first(&t->ranks))
        t->callbacks.on_event = NULL;
    const char *run = is_first(&t->ranks) ? t->state.settings.out.text : "";
    return ranks_agree(&t->ranks, run_folder_recover(run, &t->callbacks, error), error);
}

/* `*made` is set first, to be destroyed whatever the status. */
static orthic_status trainer_create(const orthic_settings *settings,
                                    const orthic_callbacks *callbacks, bool dry_run, trainer **made,
                                    orthic_error *error) {
    trainer *t = *made = calloc(1, sizeof *t);
    if (!t)
        return OUT_OF_MEMORY(error, (int64_t)sizeof *t, "the trainer");
    t->started = system_seconds(), t->folder.lock = -1;
    t->ranks = (rank_group){.count = 1, .on_this_machine = 1};
    if (!settings)
        return FAIL(error, ORTHIC_INVALID,
                    "settings is NULL; make them with orthic_settings_create");
    TRY(callbacks_read(callbacks, &t->callbacks, error));
    if (!dry_run)
        TRY(join(t, settings, error));
    TRY(ranks_agree(&t->ranks, trainer_plan(t, settings, dry_run, error), error));
    if (t->out.text[0])
        TRY(ranks_agree(&t->ranks, trainer_check_tensor_count(t, error), error));
    trainer_plan_packing(t);
    return ORTHIC_OK;
}

static void trainer_destroy(trainer *t) {
    if (!t)
        return;
    transformer_destroy(t->net);
    parameter_table_destroy(&t->parameters);
    free(t->memory);
    orthic_context_destroy(t->context);
    corpus_close(&t->data);
    conversation_set_close(&t->conversations);
    model_description_free(&t->model);
    model_description_free(&t->exported);
    run_folder_close(&t->folder);
    ranks_leave(&t->ranks);
    free(t->trained.items);
    free(t->token_bytes);
    free(t);
}

orthic_status trainer_run(const orthic_settings *given, const orthic_callbacks *callbacks,
                          bool *is_reported, orthic_error *error) {
    trainer *t;
    orthic_error own = {0}; /* never NULL, since ranks_agree broadcasts it */
    orthic_status status = trainer_create(given, callbacks, false, &t, &own);
    if (status == ORTHIC_OK)
        status = ranks_settle(&t->ranks, train(t, &own), &own);
    *is_reported = t && t->ranks.has_shared_failure && !is_first(&t->ranks);
    trainer_destroy(t);
    return status == ORTHIC_OK ? status : FAIL(error, status, "%s", own.message);
}

orthic_status orthic_train(const orthic_settings *settings, const orthic_callbacks *callbacks,
                           orthic_error *error) {
    return trainer_run(settings, callbacks, &(bool){0}, error);
}

orthic_status orthic_train_dry_run(const orthic_settings *settings,
                                   const orthic_callbacks *callbacks, int64_t *parameters,
                                   int64_t *memory_bytes, orthic_error *error) {
    trainer *t;
    const orthic_status status = trainer_create(settings, callbacks, true, &t, error);
    if (status == ORTHIC_OK) {
        trainer_describe(t);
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

static orthic_status benchmark(trainer *t, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    if (t->out.text[0])
        return FAIL(error, ORTHIC_INVALID, "out is set, but a benchmark writes nothing");
    if (t->ranks.count > 1)
        return FAIL(error, ORTHIC_INVALID, "dp_size is above 1, but a benchmark is one process");
    if (!s->data.text[0]) {
        t->state.settings.vocab_size = t->model.config.vocab_size;
        TRY(corpus_generate(size_mul(s->num_iterations * s->batch_size + 2, s->sequence_length),
                            2 * s->sequence_length, s->vocab_size, &t->data, error));
    }
    TRY(load(t, error));
    trainer_describe(t);
    return trainer_steps(t, error);
}

orthic_status trainer_benchmark(const orthic_settings *given, const orthic_callbacks *callbacks,
                                orthic_error *error) {
    trainer *t;
    orthic_status status = trainer_create(given, callbacks, true, &t, error);
    if (status == ORTHIC_OK)
        status = benchmark(t, error);
    trainer_destroy(t);
    return status;
}

orthic_status planned_schedule(const orthic_settings *given, run_settings *settings,
                               orthic_schedule *schedule, orthic_error *error) {
    trainer *t;
    orthic_status status = trainer_create(given, NULL, true, &t, error);
    if (status == ORTHIC_OK)
        status = check_length_is_known(&t->state.settings, error);
    if (status == ORTHIC_OK)
        *settings = t->state.settings, *schedule = t->schedule;
    trainer_destroy(t);
    return status;
}
