#include "train/notices.h"

#include <inttypes.h>

#include "base/system.h"
#include "files/text.h"
#include "report/conversation_report.h"
#include "report/data_report.h"
#include "train/memory.h"
#include "train/option_warnings.h"
#include "train/plan/plan_length.h"
#include "train/plan/plan_precision.h"
#include "train/plan/run_schedule.h"

static void describe_data(const trainer *t) {
    const run_settings *s = &t->state.settings;
    const corpus *data = &t->data;
    data_report(&t->callbacks, &data->files, s->text_field.text);
    data_report(&t->callbacks, &data->val_files, s->text_field.text);
    if (t->state.data_rules == DATA_RULES_OF_0_1)
        notice(&t->callbacks, "this run began with release 0.1, so it reads its data as that did");
    notice(&t->callbacks, "data: %s %s to train on, and %s%s held out",
           count_text(data->train_count).text, t->model.tokens < TOKENS_IDS ? "bytes" : "tokens",
           data->has_own_held_out ? "" : "the last ",
           count_text(data->count - data->train_count).text);
}

static void mention_dropout(const trainer *t) {
    char names[1024] = "";
    const char *key;
    json_t *value;
    json_object_foreach (t->model.inherited, key, value)
        if ((strstr(key, "dropout") || strstr(key, "pdrop")) && strncmp(key, "summary", 7) != 0 &&
            json_number_value(value) > 0)
            TEXT_APPEND(names, "%s%.60s", *names ? ", " : "", key);
    if (*names)
        notice(&t->callbacks, "Orthic trains without dropout, so these are ignored: %s", names);
}

static remark_text batch_text(const trainer *t) {
    const run_settings *s = &t->state.settings;
    remark_text result;
    if (t->state.has_conversations) {
        const int64_t size = min_i64(s->batch_size, conversation_count(&t->conversations.train));
        const double epochs = (double)s->num_iterations / (double)trainer_steps_per_epoch(t);
        snprintf(result.text, sizeof result.text, "%" PRId64 " conversation%s (%.3g epoch%s)", size,
                 plural(size), epochs, epochs == 1 ? "" : "s");
    } else {
        snprintf(result.text, sizeof result.text, "%" PRId64 " x %" PRId64 " tokens", s->batch_size,
                 s->sequence_length);
    }
    return result;
}

static remark_text steps_text(const run_settings *s) {
    remark_text result;
    if (length_is_known(s))
        snprintf(result.text, sizeof result.text, "%s ", count_text(s->num_iterations).text);
    else
        snprintf(result.text, sizeof result.text, "%g epoch%s in ", s->epochs,
                 s->epochs == 1 ? "" : "s");
    return result;
}

static void notice_unless_empty(const trainer *t, const option_text *sentence) {
    if (*sentence->text)
        notice(&t->callbacks, "%s", sentence->text);
}

static void describe_model(const trainer *t) {
    const run_settings *s = &t->state.settings;
    model_config plain = t->model.config;
    plain.lora.rank = 0;
    notice(&t->callbacks,
           "model: %s parameters; arch %s, n_layer %" PRId64 ", n_head %" PRId64
           ", model_dim %" PRId64 ", vocab_size %" PRId64,
           count_text(model_parameter_count(&plain)).text, setting_text(s, "arch").text, s->n_layer,
           s->n_head, s->model_dim, t->model.config.vocab_size);
    if (model_extra_table_size(&plain) > 0)
        notice(&t->callbacks,
               "tables: %s of those parameters are n-gram or value embeddings, which are only "
               "looked up",
               count_text(model_extra_table_size(&plain)).text);
    if (t->init.text[0]) {
        notice(&t->callbacks, "fine-tuning %s at lr %g", t->init.text, s->lr);
        mention_dropout(t);
    }
    if (s->lora_rank > 0)
        notice(&t->callbacks,
               "LoRA: %s parameters; lora_rank %" PRId64
               ", lora_alpha %g, lora_targets %s; the frozen weights are held in %s",
               count_text(t->parameters.trainable_size).text, s->lora_rank, s->lora_alpha,
               s->lora_targets.text, setting_text(s, "base_weights").text);
    else if (t->model.adapter.rank > 0)
        notice(&t->callbacks, "its adapter is merged into the weights of %s",
               t->model.base.folder.text);
    if (s->n_expert > 0)
        notice(&t->callbacks,
               "experts: %" PRId64 " of hidden width %" PRId64 " in each layer, %" PRId64
               " for each token",
               s->n_expert, model_hidden_dim(&t->model.config), s->n_active_expert);
}

void trainer_describe(const trainer *t) {
    const run_settings *s = &t->state.settings;
    notice_unless_empty(t, &t->config_effects.named);
    notice_unless_empty(t, &t->config_effects.omitted);
    if (t->state.has_conversations)
        conversations_describe(&t->conversations, &t->callbacks);
    else if (s->data.text[0])
        describe_data(t);
    describe_model(t);
    notice(&t->callbacks, "run: %sstep%s of %s with %s; %d thread%s, %s, about %s",
           steps_text(s).text, plural(s->num_iterations), batch_text(t).text,
           setting_text(s, "optimizer").text, t->context->threads, plural(t->context->threads),
           isa_name(t->context->isa), bytes_text(trainer_bytes(t)).text);
    if (t->ranks.count > 1)
        notice(&t->callbacks, "ranks: %d%s; threads and memory are those of the first",
               t->ranks.count,
               s->replicate_mesh_grad_sync ? ", which exchange Dion's factors" : "");
    if (t->ranks.is_single_threaded)
        notice(&t->callbacks, "warning: MPI grants MPI_THREAD_SINGLE, so each rank has one thread; "
                              "start it with MPI_Init_thread and MPI_THREAD_FUNNELED");
    if (s->precision != PRECISION_FP32)
        notice(&t->callbacks, "precision %s: %s", setting_text(s, "precision").text,
               t->state.arithmetic.text[0]
                   ? t->state.arithmetic.text
                   : precision_remark(t->context, (precision_kind)s->precision).text);
    else if (!t->folder.has_run && auto_gains_much(t))
        notice(&t->callbacks,
               "--precision auto would train this model much faster here, in int8 with %s",
               microkernel_of(t->context, FORMAT_INT8)->instructions);
    if (s->ignored_keys.text[0])
        notice(&t->callbacks, "these keys have no effect here: %s", s->ignored_keys.text);
    notice_unless_empty(t, &t->config_effects.rate);
    warn_of_model_options(t);
    warn_of_schedule(s, &t->schedule, NULL, &t->callbacks);
}

static const char *result_name(const trainer *t) {
    return t->state.settings.lora_rank > 0 ? "adapter" : "model";
}

void trainer_describe_folder(const trainer *t) {
    const char *run = t->out.text;
    int64_t count = 0, bytes = 0;
    for (int64_t step = INT64_MAX; !checkpoint_before(run, step, &step, NULL) && step != NO_STEP;)
        count++, bytes += path_bytes(checkpoint_path(run, step).text);
    const int64_t all = path_bytes(run),
                  model = path_bytes(path_join(run, model_weights_file(&t->model)).text);
    if (count == 0)
        notice(&t->callbacks, "%s holds %s, of which the %s is %s", run, bytes_text(all).text,
               result_name(t), bytes_text(model).text);
    else
        notice(&t->callbacks,
               "%s holds %s: the %s is %s, and %s checkpoint%s for training further %s. The "
               "same command with --keep_checkpoints 0 removes %s",
               run, bytes_text(all).text, result_name(t), bytes_text(model).text,
               count_text(count).text, plural(count), bytes_text(bytes).text,
               count == 1 ? "it" : "them");
    const path_text folder = path_join(run, CHECKPOINTS_FOLDER);
    if (path_bytes(folder.text) > bytes)
        notice(&t->callbacks,
               "%s in %s are results from before the run was made longer, or your own files; "
               "Orthic never deletes these",
               bytes_text(path_bytes(folder.text) - bytes).text, folder.text);
}

void trainer_conclude(const trainer *t) {
    const run_state *state = &t->state;
    const run_settings *s = &state->settings;
    notice(&t->callbacks, "done in %s: validation loss %.4f; the %s is in %s",
           seconds_text(system_seconds() - t->started).text, state->val_loss, result_name(t),
           t->out.text);
    const path_text best = checkpoint_path(t->out.text, state->best_step);
    const bool has_best = path_exists(best.text);
    if (state->best_step != state->step && state->best_step != NO_STEP)
        notice(&t->callbacks, "the lowest validation loss was %.4f%s, %s%s", state->best_val_loss,
               s->val_sample_tokens ? " on a sample" : "", has_best ? "in " : "at step ",
               has_best ? best.text : count_text(state->best_step).text);
    trainer_describe_folder(t);
    if (state->has_conversations && !s->init.text[0])
        notice(&t->callbacks, "this model started from random weights; to fine-tune a pretrained "
                              "one, give its folder as --init, with another out");
    if (s->time_optimizer && t->timed_steps > 0)
        notice(&t->callbacks, "a step took %.2f ms for the gradients and %.2f ms for the optimizer",
               1e3 * t->gradient_seconds / (double)t->timed_steps,
               1e3 * t->optimizer_seconds / (double)t->timed_steps);
    const int64_t epoch_steps = trainer_steps_per_epoch(t);
    if (t->loss_at_step_0 > 0 && state->val_loss > t->loss_at_step_0)
        notice(&t->callbacks,
               "warning: the validation loss was lower before training, at %.4f; try a lower lr or "
               "fewer steps, with another out",
               t->loss_at_step_0);
    else if (s->epochs < 1 && s->keep_checkpoints > 0)
        notice(&t->callbacks, "to train longer, run the same command with a higher --epochs");
    else if (s->num_iterations < epoch_steps && s->keep_checkpoints > 0)
        notice(
            &t->callbacks,
            "this run saw %.2g%% of one pass over its data; to train longer, run the same command "
            "with --num_iterations %" PRId64 " (one pass) or more",
            fmin(99, 100.0 * (double)s->num_iterations / (double)epoch_steps), epoch_steps);
}
