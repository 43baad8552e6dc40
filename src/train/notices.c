#include "train/notices.h"

#include <inttypes.h>

#include "base/system.h"
#include "train/memory.h"
#include "train/plan/plan_precision.h"
#include "train/plan/run_schedule.h"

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
    const bool is_per_rank = s->val_data.text[0];
    notice(&t->callbacks, "data: %s %s from %s%s %s%s%s in %s; %s%s held out%s%s",
           count_text(is_per_rank ? data->train_count : data->count).text,
           t->model.tokens < TOKENS_IDS ? "bytes" : "tokens", documents,
           count_text(read->files).text,
           !source->is_text   ? "shard"
           : read->json_files ? "file"
                              : "text file",
           plural(read->files), skipped, s->data.text,
           is_per_rank              ? ""
           : data->has_own_held_out ? "the validation shards' "
                                    : "the last ",
           count_text(data->count - data->train_count).text, is_per_rank ? " in " : "",
           s->val_data.text);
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

void trainer_describe(const trainer *t) {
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
           "run: %s step%s of %" PRId64 " x %" PRId64 " tokens with %s; %d thread%s, %s, about %s",
           count_text(s->num_iterations).text, plural(s->num_iterations), s->batch_size,
           s->sequence_length, setting_text(s, "optimizer").text, t->context->threads,
           plural(t->context->threads), isa_name(t->context->isa),
           bytes_text(trainer_bytes(t)).text);
    if (t->ranks.count > 1)
        notice(&t->callbacks, "ranks: %d%s; threads and memory are those of the first",
               t->ranks.count,
               s->replicate_mesh_grad_sync ? ", which exchange Dion's factors" : "");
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
    warn_of_schedule(s, &t->schedule, &t->callbacks);
}

void trainer_conclude(const trainer *t) {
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
    if (t->loss_at_step_0 > 0 && state->val_loss > t->loss_at_step_0)
        notice(&t->callbacks,
               "warning: the validation loss was lower before training, at %.4f; try a lower lr or "
               "fewer steps",
               t->loss_at_step_0);
    else if (s->num_iterations < pass)
        notice(
            &t->callbacks,
            "this run saw %.2g%% of one pass over its data; to train longer, run the same command "
            "with --num_iterations %" PRId64 " (one pass) or more",
            fmin(99, 100.0 * (double)s->num_iterations / (double)pass), pass);
}
