#include "optim/schedule.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/sizes.h"

orthic_status schedule_check(const orthic_schedule *s, orthic_error *error) {
    if ((unsigned)s->kind > ORTHIC_WARMUP_STABLE_DECAY)
        return FAIL(error, ORTHIC_INVALID, "kind is %d; use an orthic_schedule_kind", (int)s->kind);
    if ((unsigned)s->decay_type > ORTHIC_DECAY_COSINE)
        return FAIL(error, ORTHIC_INVALID, "decay_type is %d; use an orthic_decay_type",
                    (int)s->decay_type);
    const struct {
        const char *name;
        double value;
    } numbers[] = {
        {"t_warmup", s->t_warmup},          {"t_max", s->t_max},     {"t_scale", s->t_scale},
        {"t_cooldown", s->t_cooldown},      {"alpha_i", s->alpha_i}, {"alpha_f", s->alpha_f},
        {"alpha_f_decay", s->alpha_f_decay}};
    for (int i = 0; i < COUNT_OF(numbers); i++)
        if (!(numbers[i].value >= 0 && isfinite(numbers[i].value)))
            return FAIL(error, ORTHIC_INVALID, "%s is %g; it must be finite and at least 0",
                        numbers[i].name, numbers[i].value);
    if (s->kind == ORTHIC_INV_SQRT_WITH_WARMUP && s->t_scale == 0)
        return FAIL(error, ORTHIC_INVALID, "t_scale is 0; it must be above 0");
    if (s->kind == ORTHIC_INV_SQRT_WITH_WARMUP && s->alpha_f_decay < s->alpha_f)
        return FAIL(error, ORTHIC_INVALID,
                    "alpha_f_decay is %g and the cooldown ends at %g, but the schedule needs "
                    "alpha_f_decay >= alpha_f_cooldown.",
                    s->alpha_f_decay, s->alpha_f);
    return ORTHIC_OK;
}

static double between(double from, double to, double progress) {
    return from + (to - from) * progress;
}

/* How far t is into a phase; one of length zero is never entered. */
static double progress_of(double t, double start, double length) {
    return length > 0 ? fmin(1, fmax(0, (t - start) / length)) : 0;
}

static double cosine_progress(double progress) { return (1 - cos(M_PI * progress)) / 2; }

static double inverse_square_root(const orthic_schedule *s, double t) {
    const double cooldown = schedule_cooldown_start(s);
    const double root = sqrt(s->t_scale / (fmin(t, cooldown) - s->t_warmup + s->t_scale));
    return between(between(s->alpha_f_decay, 1, root), s->alpha_f,
                   progress_of(t, cooldown, s->t_cooldown));
}

static double warmup_stable_decay(const orthic_schedule *s, double t) {
    if (t < s->t_warmup)
        return fmin(1, (t + 1) / s->t_warmup);
    double progress = progress_of(t, s->t_max - s->t_cooldown, s->t_cooldown);
    if (s->decay_type != ORTHIC_DECAY_LINEAR)
        progress = s->decay_type == ORTHIC_DECAY_SQRT ? sqrt(progress) : cosine_progress(progress);
    return between(1, s->alpha_f, progress);
}

static double after_warmup(const orthic_schedule *s, double t) {
    const double progress = progress_of(t, s->t_warmup, s->t_max - s->t_warmup);
    switch (s->kind) {
    case ORTHIC_INV_SQRT_WITH_WARMUP: return inverse_square_root(s, t);
    case ORTHIC_LINEAR_DECAY_WITH_WARMUP: return between(s->alpha_i, s->alpha_f, progress);
    case ORTHIC_COSINE_WITH_WARMUP: return between(1, s->alpha_f, cosine_progress(progress));
    default: return s->alpha_i;
    }
}

double schedule_multiplier(const orthic_schedule *s, int64_t step) {
    const double t = (double)step;
    if (s->kind == ORTHIC_WARMUP_STABLE_DECAY)
        return warmup_stable_decay(s, t);
    return t < s->t_warmup ? t / s->t_warmup * after_warmup(s, s->t_warmup) : after_warmup(s, t);
}

double schedule_cooldown_start(const orthic_schedule *s) {
    if (s->kind != ORTHIC_INV_SQRT_WITH_WARMUP && s->kind != ORTHIC_WARMUP_STABLE_DECAY)
        return INFINITY;
    return fmax(s->t_warmup, s->t_max - s->t_cooldown);
}

orthic_status orthic_schedule_multiplier(const orthic_schedule *schedule, int64_t step,
                                         double *multiplier, orthic_error *error) {
    if (!schedule || !multiplier)
        return FAIL(error, ORTHIC_INVALID, "%s is NULL", schedule ? "multiplier" : "schedule");
    if (step < 0)
        return FAIL(error, ORTHIC_INVALID, "step is %" PRId64 "; it counts the updates done", step);
    orthic_schedule own = orthic_schedule_defaults(ORTHIC_CONSTANT_WITH_WARMUP);
    TRY(options_read(&own, sizeof own, schedule, "schedule", error));
    TRY(schedule_check(&own, error));
    *multiplier = schedule_multiplier(&own, step);
    return ORTHIC_OK;
}
