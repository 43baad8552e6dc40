#include "train/loop.h"

#include <inttypes.h>
#include <string.h>

#include "base/system.h"
#include "generate/scoring/evaluation.h"
#include "matmul/matmul.h"
#include "ops/routing.h"
#include "report/metrics.h"
#include "train/checkpoint/loss_plot.h"
#include "train/gradients.h"
#include "train/time_estimate.h"
#include "train/update.h"

enum { MAX_BAD_STEPS = 10 };
#define SAFE_LR 0.002

typedef struct {
    trainer *t;
    run_state *state;
    const run_settings *settings;
    path_text metrics;      /* or empty */
    orthic_event constants; /* the fields that every event shares */
    double saved_at, seconds_since_log;
    step_result since_log; /* its tokens and flops */
    time_estimate estimate;
    double balance;                     /* of the experts in the last step, over all ranks */
    int64_t steps_since_log, bad_steps; /* the latter in a row */
    sent_bytes sent;                    /* by a rank in a step, since the last line */
} loop;

static orthic_event event_of(const loop *l, orthic_event_kind kind, step_result work,
                             double seconds) {
    orthic_event event = l->constants;
    event.kind = kind, event.step = l->state->step, event.loss = work.loss;
    event.tokens_per_second = work.tokens / fmax(seconds, 1e-9) / event.ranks;
    event.flops_per_second = work.flops / fmax(seconds, 1e-9);
    if (kind != ORTHIC_EVENT_PROGRESS)
        event.memory_bytes = system_memory_peak();
    return event;
}

/* Of the last step: each expert's share of the choices, as a mean over the layers. */
static void add_expert_load(const loop *l, double *load, metric *line) {
    const model_config *c = &l->t->model.config;
    const expert_report report = transformer_expert_report(l->t->net);
    double tokens = 0;
    for (int64_t i = 0; i < c->n_expert; i++)
        tokens += report.counts[i];
    tokens /= (double)max_i64(1, c->n_active_expert);
    line->n_expert = c->n_expert, line->expert_load = load;
    line->balance_loss = l->balance / tokens / (double)c->n_layer;
    for (int64_t i = 0; i < c->n_layer * c->n_expert; i++) {
        const double share = report.counts[i] / tokens / (double)c->n_active_expert;
        load[i % c->n_expert] += share / (double)c->n_layer;
        line->max_expert_load = fmax(line->max_expert_load, share);
    }
}

/* `line` has what only a validation knows. */
static orthic_status log_event(const loop *l, orthic_event event, metric line,
                               orthic_error *error) {
    line.step = event.step, line.elapsed = system_seconds() - l->t->started;
    line.tokens = l->state->tokens;
    line.is_validation = event.kind == ORTHIC_EVENT_VALIDATION, line.loss = event.loss;
    line.lr = event.lr, line.grad_norm = event.grad_norm, line.tps = event.tokens_per_second;
    line.memory_gib = (double)event.memory_bytes / (1 << 30);
    line.ranks = event.ranks, line.sent_bytes = l->sent.others + l->sent.matrices;
    line.sent_matrix_bytes = l->sent.matrices;
    double load[MAX_EXPERTS] = {0};
    if (!line.is_validation)
        add_expert_load(l, load, &line);
    if (l->metrics.text[0])
        TRY(metrics_append(l->metrics.text, &line, error));
    emit(&l->t->callbacks, event);
    return ORTHIC_OK;
}

/* All-reduces the metrics that only a logged step needs. */
static void all_reduce_metrics(loop *l) {
    trainer *t = l->t;
    const expert_report report = transformer_expert_report(t->net);
    const sent_bytes sent = sync_take_sent_bytes(&t->sync);
    double sums[] = {sent.others, sent.matrices, report.balance};
    ranks_all_reduce(&t->ranks, sums, COUNT_OF(sums));
    ranks_all_reduce(&t->ranks, report.counts, t->model.config.n_layer * t->model.config.n_expert);
    const double steps = (double)l->steps_since_log;
    l->sent = (sent_bytes){.others = sums[0] / t->ranks.count / steps,
                           .matrices = sums[1] / t->ranks.count / steps};
    l->balance = sums[2];
}

/* Appends advice to the error of a divergence. A run cannot change its lr, so it takes a new one.
 */
static orthic_status advise_new_run(const trainer *t, orthic_error *error) {
    size_t length = strlen(t->out.text);
    while (length > 1 && t->out.text[length - 1] == '/')
        length--;
    error_suffix(error, ORTHIC_NOT_FINITE, "; start again at a lower lr, as by adding --lr %.3g",
                 fmin(t->state.settings.lr / 10, SAFE_LR));
    return length
               ? error_suffix(error, ORTHIC_NOT_FINITE, " --out %.*s-2", (int)length, t->out.text)
               : ORTHIC_NOT_FINITE;
}

static orthic_status train_step(loop *l, orthic_error *error) {
    trainer *t = l->t;
    run_state *state = l->state;
    const double start = system_seconds(),
                 multiplier = schedule_multiplier(&t->schedule, state->step);
    double grad_norm = NAN;
    step_result result;
    TRY(accumulate_gradients(t, &result, error));
    const double gradients_done = system_seconds();
    sync_finish(&t->sync);
    optimizer_set_step(&t->optimizer, state->step - state->skipped_steps, multiplier);
    TRY(update_weights(t->context, &t->optimizer, &t->sync, &t->ranks, &grad_norm, error));
    average_weights(t->context, &t->optimizer, &t->sync, l->settings, state->step + 1);
    packed_weights_update(t->context, &t->parameters, t->packing);
    ranks_all_reduce(&t->ranks, &result.loss, 1);
    state->step++, state->tokens += result.tokens;
    state->skipped_steps += !isfinite(grad_norm);
    l->bad_steps = !isfinite(grad_norm) ? l->bad_steps + 1 : 0;

    const double seconds = system_seconds() - start;
    t->timed_steps++, t->gradient_seconds += gradients_done - start;
    t->optimizer_seconds += seconds - (gradients_done - start);
    l->seconds_since_log += seconds, l->steps_since_log++;
    l->since_log.loss = result.loss;
    l->since_log.tokens += result.tokens, l->since_log.flops += result.flops;
    if (state->step == 1 || state->step % l->settings->log_every == 0 || run_is_finished(state) ||
        l->bad_steps) {
        orthic_event event = event_of(l, ORTHIC_EVENT_STEP, l->since_log, l->seconds_since_log);
        event.grad_norm = grad_norm, event.lr = l->settings->lr * multiplier;
        all_reduce_metrics(l);
        TRY(log_event(l, event, (metric){0}, error));
        l->seconds_since_log = 0, l->steps_since_log = 0, l->since_log = (step_result){0};
    }
    if (l->bad_steps)
        notice(&t->callbacks,
               "step %" PRId64 " changed nothing: its gradient has a NaN or an infinity",
               state->step);
    emit(&t->callbacks, event_of(l, ORTHIC_EVENT_PROGRESS, result, seconds));
    time_estimate_correct(t, &l->estimate);
    if (l->bad_steps == MAX_BAD_STEPS) {
        error_set(error, ORTHIC_NOT_FINITE,
                  "training diverged: %d gradients in a row were not finite", MAX_BAD_STEPS);
        return advise_new_run(t, error);
    }
    return ORTHIC_OK;
}

static bool is_multiple(int64_t step, int64_t every) { return every > 0 && step % every == 0; }

static orthic_status validate_if_due(const loop *l, bool *validated, orthic_error *error) {
    trainer *t = l->t;
    run_state *state = l->state;
    const bool last = run_is_finished(state);
    *validated = state->validated_step < state->step &&
                 (last || is_multiple(state->step, l->settings->val_loss_every));
    if (!*validated)
        return ORTHIC_OK;
    const double start = system_seconds();
    double loss;
    int64_t tokens, bytes = 0;
    const evaluation job = {.data = &t->data,
                            .conversations =
                                state->has_conversations ? &t->conversations.held_out : NULL,
                            .packer = &t->packer,
                            .first = t->data.train_count,
                            .end = t->data.count,
                            .max_tokens = l->settings->val_tokens,
                            .sample_tokens = last ? 0 : l->settings->val_sample_tokens,
                            .vocab_size = l->settings->vocab_size,
                            .net = t->net,
                            .room = t->batch,
                            .callbacks = &t->callbacks,
                            .ranks = &t->ranks,
                            .token_bytes = t->token_bytes,
                            .bytes = &bytes};
    TRY(evaluate(&job, &loss, &tokens, error));
    state->validated_step = state->step, state->val_loss = loss;
    if (state->step == 0)
        t->loss_at_step_0 = loss;
    if (state->step > 0 && isfinite(loss) && !(loss >= state->best_val_loss))
        state->best_step = state->step, state->best_val_loss = loss;
    TRY(log_event(l,
                  event_of(l, ORTHIC_EVENT_VALIDATION,
                           (step_result){.loss = loss, .tokens = (double)tokens},
                           system_seconds() - start),
                  (metric){.validated_tokens = (double)tokens,
                           .bits_per_byte = bits_per_byte(loss, tokens, bytes)},
                  error));
    if (last && !isfinite(loss)) {
        error_set(error, ORTHIC_NOT_FINITE,
                  "training diverged: the last validation loss is not finite");
        return advise_new_run(t, error);
    }
    return ORTHIC_OK;
}

static orthic_status plot_losses(const loop *l, orthic_error *error) {
    return is_first(&l->t->ranks)
               ? loss_plot_write(l->t->out.text, l->state->step, &l->t->callbacks, error)
               : ORTHIC_OK;
}

static orthic_status save(loop *l, orthic_error *error) {
    const checkpoint_tensors tensors = tensors_of(l->t);
    TRY(checkpoint_save(l->t->out.text, l->state, &tensors, &l->t->callbacks, error));
    l->saved_at = system_seconds();
    return plot_losses(l, error);
}

/* A run that keeps no checkpoints saves only those that let it resume. */
static bool is_save_due(const loop *l, bool validated) {
    const run_state *state = l->state;
    const double minutes = l->settings->checkpoint_minutes;
    const bool keeps = l->settings->keep_checkpoints > 0;
    if (run_is_finished(state))
        return keeps;
    if (keeps &&
        (state->step == state->cooldown_step || (validated && state->best_step == state->step)))
        return true;
    /* Weights that may have diverged must not cause good checkpoints to be pruned. */
    return state->step > 0 && l->bad_steps == 0 &&
           (is_multiple(state->step, l->settings->checkpoint_freq) ||
            (minutes > 0 && system_seconds() - l->saved_at >= 60 * minutes));
}

static orthic_status train_to_the_end(loop *l, orthic_error *error) {
    for (;;) {
        bool validated;
        TRY(validate_if_due(l, &validated, error));
        TRY(ranks_agree(&l->t->ranks, ORTHIC_OK, error));
        bool is_due = is_save_due(l, validated); /* by the first rank's clock */
        ranks_broadcast(&l->t->ranks, &is_due, sizeof is_due);
        if (is_due)
            TRY(save(l, error));
        if (run_is_finished(l->state))
            return is_due ? ORTHIC_OK : plot_losses(l, error);
        TRY(train_step(l, error));
    }
}

/* The peak rate of the fastest arithmetic that the run has, so that mfu stays below 100%. */
static double peak_of_run(const trainer *t) {
    const precision_kind precision = t->model.config.precision;
    const operand_format format = may_use_int8(precision) ? FORMAT_INT8
                                  : is_float8(precision)  ? FORMAT_BF16
                                                          : arithmetic_of(precision);
    if (format == FORMAT_INT8 && microkernel_of(t->context, format)->speedup > 1)
        return measure_peak(t->context, format);
    const double peak = measure_fma_peak(t->context);
    return microkernel_of(t->context, format)->format == FORMAT_FLOAT32
               ? peak
               : fmax(peak, measure_peak(t->context, format));
}

static loop start_loop(trainer *t) {
    packed_weights_update(t->context, &t->parameters, t->packing);
    loop l = {
        .t = t, .state = &t->state, .settings = &t->state.settings, .saved_at = system_seconds()};
    l.constants = (orthic_event){.total_steps = l.settings->num_iterations,
                                 .peak_flops_per_second = peak_of_run(t),
                                 .total_memory_bytes = system_memory_total(),
                                 .ranks = t->ranks.count};
    return l;
}

orthic_status trainer_steps(trainer *t, orthic_error *error) {
    for (loop l = start_loop(t); !run_is_finished(l.state);)
        TRY(train_step(&l, error));
    return ORTHIC_OK;
}

orthic_status trainer_loop(trainer *t, orthic_error *error) {
    loop l = start_loop(t);
    if (is_first(&t->ranks))
        l.metrics = path_join(t->out.text, METRICS_FILE);
    l.estimate = time_estimate_report(t, l.constants.peak_flops_per_second);
    const orthic_status status = ranks_settle(&t->ranks, train_to_the_end(&l, error), error);
    if (status != ORTHIC_INTERRUPTED && status != ORTHIC_BAD_DATA)
        return status;
    if (t->state.step == 0)
        return status == ORTHIC_BAD_DATA
                   ? status
                   : error_suffix(error, status, " before the first step ended");
    orthic_error failure;
    if (ranks_agree(&t->ranks, save(&l, &failure), &failure) != ORTHIC_OK)
        return FAIL(error, failure.status, "%s", failure.message);
    if (status == ORTHIC_BAD_DATA)
        return error_suffix(error, status, "; step %" PRId64 " is saved", t->state.step);
    return error_suffix(error, status,
                        " and saved at step %" PRId64 " of %" PRId64 "; the same command resumes",
                        t->state.step, l.settings->num_iterations);
}
