#include "train/time_estimate.h"

#include "matmul/matmul.h"
#include "model/operations.h"

enum { SAMPLED_MICRO_BATCHES = 8, TIMED_STEPS = 3, TIMED_SECONDS = 10 };

/* Shares of the peak rates, as measured on SmolLM2-135M. They include the work between products. */
#define FLOAT32_EFFICIENCY 0.85
#define ROUNDED_EFFICIENCY 0.7
#define SMALL_PRODUCT_EFFICIENCY 0.5
#define TOLERANCE 1.2

typedef struct {
    double float32, fastest;
} peak_rates;

static double seconds_of(operation_counts counts, peak_rates peaks) {
    const double rate =
        fmax(FLOAT32_EFFICIENCY * peaks.float32, ROUNDED_EFFICIENCY * peaks.fastest);
    return (counts.blocks + counts.head) / rate +
           (counts.adapters + counts.attention) / (SMALL_PRODUCT_EFFICIENCY * peaks.float32);
}

/* For each token of the conversations. */
static double token_seconds(trainer *t, bool trains, peak_rates peaks) {
    operation_counts counts = {0};
    double tokens = 0;
    for (int64_t step = 0; step < SAMPLED_MICRO_BATCHES; step++) {
        const conversation_draw draw =
            draw_conversations(&t->conversations.train, &t->state.settings, step);
        packer_clear(&t->packer);
        for (int64_t i = 0; i < min_i64(draw.count, t->packer.limits.conversations); i++) {
            tokens += (double)drawn_conversation(&draw, i).length;
            packer_add(&t->packer, drawn_conversation(&draw, i));
        }
        while (packer_has_more(&t->packer))
            operations_add(&t->model.config, &t->parameters, packer_next(&t->packer), trains,
                           &counts);
    }
    return seconds_of(counts, peaks) / tokens;
}

static double validated_tokens(const trainer *t) {
    const run_settings *s = &t->state.settings;
    const int64_t all = min_i64(s->val_tokens, t->conversations.held_out.in_loss.count),
                  sample = s->val_sample_tokens ? min_i64(all, s->val_sample_tokens) : all,
                  earlier = s->val_loss_every
                                ? ceil_div(s->num_iterations - t->state.step, s->val_loss_every)
                                : 0;
    return (double)all + (double)earlier * (double)sample;
}

static double seconds_left(const trainer *t, time_estimate estimate) {
    return estimate.step_seconds * (double)(t->state.settings.num_iterations - t->state.step) +
           estimate.validation_seconds;
}

time_estimate time_estimate_report(trainer *t, double peak) {
    if (!t->state.has_conversations || run_is_finished(&t->state))
        return (time_estimate){0};
    const double ranks = t->ranks.count, float32 = ranks * measure_fma_peak(t->context),
                 step_tokens = (double)t->conversations.train.in_loss.count /
                               (double)trainer_steps_per_epoch(t);
    const time_estimate estimate = {
        .step_seconds = step_tokens * token_seconds(t, true, (peak_rates){float32, ranks * peak}),
        .validation_seconds =
            validated_tokens(t) * token_seconds(t, false, (peak_rates){.float32 = float32})};
    notice(&t->callbacks, "estimated time: about %s", seconds_text(seconds_left(t, estimate)).text);
    return estimate;
}

void time_estimate_correct(const trainer *t, time_estimate *estimate) {
    const double seconds = t->gradient_seconds + t->optimizer_seconds;
    if (estimate->step_seconds == 0 || t->timed_steps < TIMED_STEPS || seconds < TIMED_SECONDS)
        return;
    const double factor = seconds / (double)t->timed_steps / estimate->step_seconds;
    if (!run_is_finished(&t->state) && (factor > TOLERANCE || factor * TOLERANCE < 1))
        notice(&t->callbacks, "estimated time, at the rate of the first steps: about %s more",
               seconds_text(factor * seconds_left(t, *estimate)).text);
    estimate->step_seconds = 0;
}
