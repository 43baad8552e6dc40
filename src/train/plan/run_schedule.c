#include "train/plan/run_schedule.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "report/events.h"

#define PREFIX "scheduler."
enum { TORCHTITAN_WARMUP_STEPS = 200 };

static const struct {
    orthic_schedule_kind kind;
    const char *required, *optional; /* keys, each between spaces */
} rules[] = {
    [SCHEDULE_RATIOS] = {ORTHIC_WARMUP_STABLE_DECAY, " ", " "},
    [SCHEDULE_INV_SQRT] = {ORTHIC_INV_SQRT_WITH_WARMUP, " t_warmup t_scale t_cooldown ",
                           " t_max alpha_f_decay alpha_f_cooldown "},
    [SCHEDULE_CONSTANT] = {ORTHIC_CONSTANT_WITH_WARMUP, " t_warmup ", " t_max alpha "},
    [SCHEDULE_LINEAR] = {ORTHIC_LINEAR_DECAY_WITH_WARMUP, " t_warmup ", " t_max alpha_i alpha_f "},
    [SCHEDULE_COSINE] = {ORTHIC_COSINE_WITH_WARMUP, " t_warmup ", " t_max alpha_f "},
    [SCHEDULE_WARMUP_STABLE_DECAY] = {ORTHIC_WARMUP_STABLE_DECAY, " ",
                                      " t_warmup t_max t_cooldown decay_ratio decay_type alpha_f "},
};

static orthic_status check_key(const run_settings *s, const option *key, int64_t steps_per_epoch,
                               orthic_error *error) {
    char word[64];
    snprintf(word, sizeof word, " %s ", key->name + strlen(PREFIX));
    const option_text value = option_format(key, s), name = setting_text(s, PREFIX "name");
    const bool required = strstr(rules[s->scheduler.name].required, word);
    if (!value.text[0])
        return required
                   ? FAIL(error, ORTHIC_INVALID, "%s is not set; %s needs it, as in '%s: 100ba'",
                          key->name, name.text, key->name + strlen(PREFIX))
                   : ORTHIC_OK;
    if (s->scheduler.name == SCHEDULE_RATIOS)
        return FAIL(error, ORTHIC_INVALID,
                    "%s is %s, but no schedule is named: set " PREFIX
                    "name, or use warmup_ratio and warmdown_ratio",
                    key->name, value.text);
    if (!required && !strstr(rules[s->scheduler.name].optional, word))
        return FAIL(error, ORTHIC_INVALID, "%s is %s, but %s takes only:%s%s", key->name,
                    value.text, name.text, rules[s->scheduler.name].required,
                    rules[s->scheduler.name].optional + 1);
    const time_span *time = (const time_span *)((const char *)s + key->offset);
    if (key->kind == OPTION_TIME && time->unit == UNIT_DURATION && required &&
        s->scheduler.name == SCHEDULE_INV_SQRT)
        return FAIL(error, ORTHIC_INVALID,
                    "%s is %s, but in %s it cannot be in units of \"dur\". Use ba, sp, tok or ep",
                    key->name, value.text, name.text);
    if (key->kind == OPTION_TIME && time->unit == UNIT_EPOCHS && steps_per_epoch == 0)
        return FAIL(error, ORTHIC_INVALID,
                    "%s is %s, but the length of an epoch is unknown; set data", key->name,
                    value.text);
    return ORTHIC_OK;
}

static double or_else(double value, double fallback) { return isnan(value) ? fallback : value; }

double steps_of_time(time_span time, const run_settings *s, int64_t steps_per_epoch) {
    switch (time.unit) {
    case UNIT_SEQUENCES: return time.amount / (double)s->batch_size;
    case UNIT_TOKENS: return time.amount / (double)(s->batch_size * s->sequence_length);
    case UNIT_EPOCHS: return time.amount * (double)steps_per_epoch;
    case UNIT_DURATION: return floor(time.amount * (double)s->num_iterations);
    default: return time.amount;
    }
}

/* torchtitan's rules: the warmup and the decay are shortened to fit. */
static orthic_status fit_warmup_stable_decay(const scheduler_settings *keys,
                                             orthic_schedule *schedule, orthic_error *error) {
    if (!isnan(keys->decay_ratio) && !isnan(schedule->t_cooldown))
        return FAIL(error, ORTHIC_INVALID,
                    PREFIX "decay_ratio and " PREFIX "t_cooldown are both set; keep one");
    schedule->t_warmup =
        fmin(schedule->t_max, or_else(schedule->t_warmup, TORCHTITAN_WARMUP_STEPS));
    schedule->t_cooldown = fmin(
        schedule->t_max - schedule->t_warmup,
        or_else(schedule->t_cooldown, nearbyint(or_else(keys->decay_ratio, 1) * schedule->t_max)));
    schedule->decay_type =
        keys->decay_type < 0 ? ORTHIC_DECAY_LINEAR : (orthic_decay_type)keys->decay_type;
    return ORTHIC_OK;
}

orthic_status run_schedule(const run_settings *s, int64_t steps_per_epoch, double warmup_steps,
                           orthic_schedule *schedule, orthic_error *error) {
    const option_table table = settings_table();
    for (const option *key = table.options; key < table.options + table.count; key++)
        if (key->is_optional && strncmp(key->name, PREFIX, strlen(PREFIX)) == 0)
            TRY(check_key(s, key, steps_per_epoch, error));
    const scheduler_settings *keys = &s->scheduler;
    const double length = (double)s->num_iterations;
    *schedule = orthic_schedule_defaults(rules[keys->name].kind);
    schedule->t_max = or_else(steps_of_time(keys->t_max, s, steps_per_epoch), length);
    schedule->t_warmup = or_else(warmup_steps, steps_of_time(keys->t_warmup, s, steps_per_epoch));
    schedule->t_cooldown = steps_of_time(keys->t_cooldown, s, steps_per_epoch);
    schedule->t_scale = or_else(steps_of_time(keys->t_scale, s, steps_per_epoch), 0);
    schedule->alpha_i = or_else(keys->alpha_i, or_else(keys->alpha, 1));
    schedule->alpha_f = or_else(keys->alpha_f, or_else(keys->alpha_f_cooldown, 0));
    schedule->alpha_f_decay = or_else(keys->alpha_f_decay, 0);
    if (keys->name == SCHEDULE_WARMUP_STABLE_DECAY)
        TRY(fit_warmup_stable_decay(keys, schedule, error));
    else if (keys->name != SCHEDULE_INV_SQRT && schedule->t_max < length)
        return FAIL(error, ORTHIC_INVALID,
                    PREFIX "t_max is %s; it must be at least the run's %" PRId64 " steps",
                    setting_text(s, PREFIX "t_max").text, s->num_iterations);
    if (keys->name == SCHEDULE_RATIOS) {
        schedule->t_warmup = or_else(warmup_steps, nearbyint(s->warmup_ratio * length));
        schedule->t_cooldown = nearbyint(s->warmdown_ratio * length);
    }
    schedule->t_cooldown = or_else(schedule->t_cooldown, 0);
    return error_prefix(error, schedule_check(schedule, error), PREFIX);
}

void warn_of_schedule(const run_settings *s, const orthic_schedule *schedule, const char *name,
                      const orthic_callbacks *callbacks) {
    option_text start;
    snprintf(start.text, sizeof start.text, "warning: %.2000s%s", name ? name : "",
             name ? ": " : "");
    const scheduler_settings *keys = &s->scheduler;
    const double length = (double)s->num_iterations,
                 end = schedule_cooldown_start(schedule) + schedule->t_cooldown;
    if (keys->name == SCHEDULE_INV_SQRT && schedule->t_warmup == 0)
        notice(callbacks, "%sthe schedule has no warmup, so it starts at the full rate",
               start.text);
    if (keys->name != SCHEDULE_RATIOS && schedule->t_cooldown > 0 && end > length)
        notice(callbacks,
               "%sthe cooldown will not finish: it ends at step %.0f, and the run at %.0f",
               start.text, ceil(end), length);
    if (schedule->t_max < length)
        notice(callbacks,
               "%s" PREFIX
               "t_max ends the schedule at step %.0f of %.0f; the rate then stays at %g times lr",
               start.text, schedule->t_max, length,
               schedule_multiplier(schedule, s->num_iterations));
    if (schedule->t_warmup >= length)
        notice(callbacks, "%sthe warmup takes the whole run", start.text);
    else if (keys->name == SCHEDULE_WARMUP_STABLE_DECAY &&
             nearbyint(keys->decay_ratio * schedule->t_max) > schedule->t_cooldown)
        notice(callbacks, "%sthe decay is shortened to the %.0f steps after the warmup", start.text,
               schedule->t_cooldown);
}

bool same_length(const run_settings *a, const run_settings *b) {
    return a->num_iterations == b->num_iterations && settings_agree_on(a, b, PREFIX "t_max");
}

bool same_warmup(const run_settings *a, const run_settings *b) {
    return a->scheduler.name == b->scheduler.name && a->warmup_ratio == b->warmup_ratio &&
           settings_agree_on(a, b, PREFIX "t_warmup");
}
