#include "train/plan/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "train/plan/plan_adapters.h"
#include "train/plan/plan_conversations.h"
#include "train/plan/plan_length.h"
#include "train/plan/plan_model.h"
#include "train/plan/plan_precision.h"
#include "train/plan/run_schedule.h"

bool make_absolute(option_text *path) {
    path_text absolute;
    const bool found =
        realpath(path->text, absolute.text) && strlen(absolute.text) < OPTION_PATH_BYTES;
    if (found)
        snprintf(path->text, sizeof path->text, "%s", absolute.text);
    return found;
}

static option_text value_text(const option *key, const run_settings *settings) {
    const option_text value = option_format(key, settings);
    return value.text[0] ? value : (option_text){"unset"};
}

static const char *length_words(const run_settings *s) {
    return !isnan(s->epochs)                ? "epochs makes num_iterations"
           : !isnan(s->max_duration.amount) ? "max_duration makes num_iterations"
                                            : "num_iterations is";
}

/* Whether the keys that decide the tokens are the stored run's. */
static bool reads_alike(const trainer *t) {
    static const char *const keys[] = {
        "raw_bytes",     "text_field",      "prompt_field", "completion_field",
        "system_prompt", "sequence_length", "seed"};
    enum { TEXT_KEYS = 5 }; /* the rest matter only to conversations */
    for (int i = 0; i < (t->state.has_conversations ? COUNT_OF(keys) : TEXT_KEYS); i++)
        if (!settings_agree_on(&t->folder.newest.settings, &t->state.settings, keys[i]))
            return false;
    return true;
}

static orthic_status check_same_run(const trainer *t, orthic_error *error) {
    const run_state *before = &t->folder.newest;
    const run_settings *now = &t->state.settings;
    if (before->data_fingerprint != t->state.data_fingerprint && reads_alike(t))
        return FAIL(
            error, ORTHIC_INVALID,
            "the data %s%s%s is not what the run in %s trained on; use that data, or choose "
            "another out",
            now->data.text, now->val_data.text[0] ? " with its val_data" : "",
            t->state.has_conversations ? ", in the run's chat template," : "", t->out.text);
    const option *changed = settings_first_change(&before->settings, now, false);
    if (changed)
        return FAIL(
            error, ORTHIC_INVALID,
            "%s holds a different run: its %s is %s, not %s. To continue that run, leave this "
            "setting as it was; for a new run, choose another out or delete the folder",
            t->out.text, changed->name, value_text(changed, &before->settings).text,
            value_text(changed, now).text);
    if (now->num_iterations < before->step)
        return FAIL(error, ORTHIC_INVALID,
                    "%s %" PRId64 ", but the run in %s has done %" PRId64 " steps already",
                    length_words(now), now->num_iterations, t->out.text, before->step);
    return ORTHIC_OK;
}

/* A run goes on from its newest checkpoint. If its length changes after its cooldown has begun, it
 * goes on from where that began, provided that checkpoint is still there. */
static orthic_status choose_start(trainer *t, orthic_error *error) {
    const run_settings settings = t->state.settings;
    const run_state *newest = &t->folder.newest;
    const path_text cooldown = checkpoint_path(t->out.text, newest->cooldown_step);
    t->state = *newest;
    if (!same_length(&settings, &newest->settings)) {
        if (newest->step > newest->cooldown_step && path_exists(cooldown.text))
            TRY(run_state_read(cooldown.text, &t->state, error));
        else if (!t->folder.has_checkpoint)
            return FAIL(
                error, ORTHIC_BAD_DATA,
                "the run in %s cannot go further: %s is missing%s; a new run can start from its "
                "model, with --init %s and another out",
                t->out.text, checkpoint_path(t->out.text, newest->step).text,
                newest->settings.keep_checkpoints == 0 ? ", since keep_checkpoints is 0" : "",
                t->out.text);
    }
    t->state.settings = settings;
    t->source = checkpoint_path(t->out.text, t->state.step);
    if (!path_exists(checkpoint_path(t->out.text, t->state.best_step).text))
        t->state.best_step = NO_STEP, t->state.best_val_loss = NAN;
    return ORTHIC_OK;
}

/* A branch takes the step, the weights and the optimizer's state of a checkpoint. */
static orthic_status start_branch(trainer *t, const run_state *trunk, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    const option *changed = settings_first_change(&trunk->settings, s, true);
    if (!changed && settings_algorithm(s) == ORTHIC_DION &&
        (s->ortho_fraction != trunk->settings.ortho_fraction ||
         s->rank_multiple_of != trunk->settings.rank_multiple_of))
        changed = option_find(settings_table(), s->ortho_fraction != trunk->settings.ortho_fraction
                                                    ? "ortho_fraction"
                                                    : "rank_multiple_of");
    if (changed)
        return FAIL(error, ORTHIC_INVALID, "%s is %s, but a branch must keep the %s of %s",
                    changed->name, option_format(changed, s).text,
                    option_format(changed, &trunk->settings).text, t->source.text);
    if (s->num_iterations <= trunk->step)
        return FAIL(error, ORTHIC_INVALID,
                    "%s %" PRId64 ", but it counts the %" PRId64 " steps of %s too; set it higher",
                    length_words(s), s->num_iterations, trunk->step, t->source.text);
    t->state.step = trunk->step, t->state.skipped_steps = trunk->skipped_steps;
    t->state.tokens = trunk->tokens;
    if (same_warmup(s, &trunk->settings))
        t->state.warmup_steps = trunk->warmup_steps;
    return ORTHIC_OK;
}

static orthic_status check_layout(const trainer *t, orthic_error *error) {
    const run_settings *s = &t->state.settings;
    const char *key = s->fs_size > 1 ? "fs_size" : s->tp_size > 1 ? "tp_size" : NULL;
    if (key)
        return FAIL(error, ORTHIC_INVALID,
                    "%s is %s, but this trainer keeps the whole model on every rank; set it to 1, "
                    "or run examples/train.py under torchrun",
                    key, setting_text(s, key).text);
    if (s->dp_size > 0 && s->dp_size != t->ranks.count)
        return FAIL(error, ORTHIC_INVALID,
                    "dp_size is %" PRId64
                    ", but this run has %d rank%s; start it with mpirun -n %" PRId64
                    ", or leave dp_size out",
                    s->dp_size, t->ranks.count, plural(t->ranks.count), s->dp_size);
    if (s->batch_size < t->ranks.count)
        return FAIL(error, ORTHIC_INVALID,
                    "batch_size is %" PRId64
                    ", but each of the %d ranks needs a sequence; raise it, "
                    "or start fewer",
                    s->batch_size, t->ranks.count);
    return ORTHIC_OK;
}

/* Reads the state of the checkpoint that `from` names, or of the newest one in the run that it
 * names. */
static orthic_status read_trunk(trainer *t, run_state *trunk, orthic_error *error) {
    const char *from = t->state.settings.from.text;
    int64_t step;
    TRY(checkpoint_before(from, INT64_MAX, &step, error));
    t->source = step == NO_STEP ? path_join("", from) : checkpoint_path(from, step);
    if (!path_exists(path_join(t->source.text, OPTIMIZER_FILE).text))
        return FAIL(error, ORTHIC_BAD_DATA,
                    "from is %s, which %s; name a checkpoint or a run that has one, or take only a "
                    "model's weights with init",
                    from, path_exists(from) ? "holds no optimizer state" : "does not exist");
    return run_state_read(t->source.text, trunk, error);
}

/* When a LoRA run resumes, init may name the base's new place. Its fingerprint is checked later. */
static void find_base_by_init(trainer *t) {
    run_settings *s = &t->state.settings, *stored = &t->folder.newest.settings;
    if (!t->folder.has_run || stored->lora_rank == 0 || !make_absolute(&s->init) ||
        is_adapter_folder(s->init.text))
        return;
    if (strcmp(s->init.text, stored->init.text) == 0 &&
        path_exists(path_join(s->init.text, RUN_MARKER).text))
        return; /* the base may be a checkpoint of that run, which has gone on since */
    stored->init = s->init;
    if (!s->base.text[0])
        s->base = s->init;
}

/* Reads the stored model's description: its tokenizer, and the config.json keys to keep. */
static orthic_status read_past_model(trainer *t, orthic_error *error) {
    find_base_by_init(t);
    /* A run that merged an adapter needs its base no more. */
    const bool is_whole = t->folder.has_run && t->folder.newest.settings.lora_rank == 0;
    const char *run = t->out.text, *base = is_whole ? NULL : t->state.settings.base.text;
    const int64_t step = t->folder.newest.step;
    if (!t->folder.has_run)
        return model_read_description(t->source.text, base, &t->model, error);
    if (!t->folder.has_checkpoint ||
        (t->folder.is_complete && !model_is_missing_from(run, !is_whole)))
        return model_read_description(run, base, &t->model, error);
    return advise_on_checkpoint(
        run, step, model_read_description(checkpoint_path(run, step).text, base, &t->model, error),
        error);
}

/* Whether `path` relative to `run` is the same as `stored_path` relative to `stored_run`. */
static bool moved_with_run(const char *path, const char *run, const char *stored_path,
                           const char *stored_run) {
    size_t shared = 0;
    for (size_t i = 0; stored_path[i] && stored_path[i] == stored_run[i]; i++)
        shared = stored_path[i] == '/' ? i : shared;
    const size_t below = strlen(stored_run + shared), length = strlen(run);
    return below > 0 && below <= length && strcmp(run + length - below, stored_run + shared) == 0 &&
           strncmp(path, run, length - below) == 0 &&
           strcmp(path + length - below, stored_path + shared) == 0;
}

/* The model that a run started from may have been removed or moved by the time that it resumes,
 * or have been copied along with the run. It is still the same run. */
static void settle_origin(trainer *t, option_text *path, option_text *stored) {
    const bool exists = make_absolute(path);
    if (!t->folder.has_run || !stored->text[0])
        return;
    option_text run = t->out;
    make_absolute(&run);
    const bool has_moved =
        !path_exists(stored->text) && strcmp(path_name(path->text), path_name(stored->text)) == 0;
    if (!exists)
        *path = *stored;
    else if (has_moved ||
             moved_with_run(path->text, run.text, stored->text, t->folder.newest.settings.out.text))
        *stored = *path;
}

/* A resumed run reads its data as it did before, and so does a branch that is given no other. */
static orthic_status settle_data_rules(trainer *t, const orthic_settings *given,
                                       const run_state *trunk, orthic_error *error) {
    const run_state *past = t->folder.has_run ? &t->folder.newest : trunk;
    const bool has_past_data = t->folder.has_run || !settings_give(given, "data");
    t->state.data_rules = has_past_data && past->data_rules ? past->data_rules : DATA_RULES;
    t->state.names_field = past->names_field || settings_give(given, "text_field") ||
                           strcmp(t->state.settings.text_field.text, "text") != 0;
    t->state.has_conversations = past->has_conversations,
    t->state.template_date = past->template_date;
    const bool keeps_kind =
        t->folder.has_run || (has_past_data && past->data_rules && !gives_kind_of_data(given));
    return keeps_kind ? ORTHIC_OK : plan_kind_of_data(t, given, error);
}

static orthic_status resolve_settings(trainer *t, const orthic_settings *given, bool dry_run,
                                      run_state *trunk, orthic_error *error) {
    run_settings *s = &t->state.settings;
    run_settings *stored = &t->folder.newest.settings;
    TRY(settings_resolve(given, NULL, s, error));
    t->out = s->out;
    if (!t->out.text[0] && !dry_run)
        return FAIL(error, ORTHIC_INVALID,
                    "out is not set; name a folder for the run, as in --out runs/book");
    if (s->from.text[0] && s->init.text[0])
        return FAIL(error, ORTHIC_INVALID,
                    "from and init are both set; from goes on with a run's optimizer, and init "
                    "takes only a model's weights");
    if (t->out.text[0])
        TRY(run_folder_open(t->out.text, !dry_run && is_first(&t->ranks), &t->folder, error));
    if (!t->folder.has_run && s->from.text[0])
        TRY(read_trunk(t, trunk, error));
    if (settings_give(given, "data")) /* held-out data belongs to the data that it came with */
        trunk->settings.val_data = (option_text){""};
    const bool has_past = t->folder.has_run || s->from.text[0];
    if (has_past) {
        TRY(settings_resolve(given, t->folder.has_run ? stored : &trunk->settings, s, error));
        TRY(read_past_model(t, error));
    }
    if (!has_past && s->base.text[0] && !s->init.text[0])
        return FAIL(error, ORTHIC_INVALID,
                    "base is set, but it only says where an adapter's base has moved; name the "
                    "model to fine-tune with init");
    s->out = t->out;
    TRY(settle_data_rules(t, given, trunk, error));
    if (!has_past && s->init.text[0])
        TRY(plan_fine_tuning(t, given, error));
    else if (!has_past)
        TRY(config_effects_find(given, NULL, &t->config_effects, error));
    settle_origin(t, &s->from, &stored->from);
    settle_origin(t, &s->init, &stored->init);
    if (dry_run && s->dp_size > 0)
        t->ranks.count = (int)s->dp_size;
    TRY(check_layout(t, error));
    if (!s->data.text[0] && (!dry_run || has_past))
        return FAIL(error, ORTHIC_INVALID,
                    "data is not set; name a text file or a folder, as in --data book.txt");
    return ORTHIC_OK;
}

orthic_status trainer_plan(trainer *t, const orthic_settings *given, bool dry_run,
                           orthic_error *error) {
    t->state = (run_state){.validated_step = NO_STEP,
                           .best_step = NO_STEP,
                           .val_loss = NAN,
                           .best_val_loss = NAN,
                           .warmup_steps = NAN};
    run_state trunk = {0};
    run_settings *s = &t->state.settings;
    TRY(resolve_settings(t, given, dry_run, &trunk, error));
    orthic_context_options options = orthic_context_defaults();
    options.threads = s->threads || threads_in_environment() ? (int32_t)s->threads : t->ranks.cores;
    if (t->ranks.is_single_threaded)
        options.threads = 1;
    TRY(orthic_context_create(&options, &t->context, error));
    TRY(plan_model_and_data(t, given, error));
    TRY(plan_length(t, given, error));
    plan_ngram_rows(t);
    if (t->folder.has_run) {
        TRY(check_same_run(t, error));
        TRY(choose_start(t, error));
    } else if (s->from.text[0]) {
        TRY(start_branch(t, &trunk, error));
    }
    TRY(plan_schedule(t, error));
    TRY(parameter_table_create(&t->model.config, &t->parameters, error));
    plan_precision(t);
    TRY(plan_trainable(t, error));
    TRY(optimizer_list_tensors(s, &t->parameters, &t->trained, error));
    return owners_assign(&t->trained, t->ranks.count, error);
}
