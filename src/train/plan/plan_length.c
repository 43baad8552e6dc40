#include "train/plan/plan_length.h"

#include <float.h>

#include "train/plan/run_schedule.h"

enum { FINE_TUNING_EPOCHS = 3 }; /* the most, unless the length is given */

static orthic_status set_steps(run_settings *s, const char *key, double steps,
                               orthic_error *error) {
    if (steps < 1 || steps > option_find(settings_table(), "num_iterations")->most)
        return FAIL(error, ORTHIC_INVALID, "%s is %s, which would be %.3g steps; %s it", key,
                    setting_text(s, key).text, steps, steps < 1 ? "raise" : "lower");
    s->num_iterations = (int64_t)steps;
    return ORTHIC_OK;
}

static orthic_status follow_max_duration(trainer *t, int64_t epoch_steps, orthic_error *error) {
    run_settings *s = &t->state.settings;
    const time_unit unit = s->max_duration.unit;
    const char *fault =
        unit == UNIT_DURATION ? "dur is a share of that length itself; use ba, sp, tok or ep"
        : unit == UNIT_EPOCHS && epoch_steps == 0 ? "the length of an epoch is unknown; set data"
        : unit == UNIT_TOKENS && t->state.has_conversations
            ? "conversations differ in length; use ba, sp or ep"
            : NULL;
    if (fault)
        return FAIL(error, ORTHIC_INVALID, "max_duration is %s, but %s",
                    setting_text(s, "max_duration").text, fault);
    return set_steps(s, "max_duration", ceil(steps_of_time(s->max_duration, s, epoch_steps)),
                     error);
}

orthic_status check_length_is_known(const run_settings *s, orthic_error *error) {
    return length_is_known(s) ? ORTHIC_OK
                              : FAIL(error, ORTHIC_INVALID, "epochs is set, but data is not");
}

orthic_status plan_length(trainer *t, const orthic_settings *given, orthic_error *error) {
    run_settings *s = &t->state.settings;
    const int64_t epoch_steps = trainer_steps_per_epoch(t);
    if (!isnan(s->max_duration.amount))
        return follow_max_duration(t, epoch_steps, error);
    if (!isnan(s->epochs) &&
        epoch_steps == 0) /* a dry run can size a configuration without its length */
        return json_object_get(given->flags, "epochs") ? check_length_is_known(s, error)
                                                       : ORTHIC_OK;
    if (!isnan(s->epochs))
        return set_steps(s, "epochs", ceil(s->epochs * (double)epoch_steps * (1 - DBL_EPSILON)),
                         error);
    if (t->init.text[0] && epoch_steps > 0 && !settings_give(given, "num_iterations")) {
        const int64_t least = t->state.has_conversations && !s->debug ? epoch_steps : 0;
        s->num_iterations =
            max_i64(least, min_i64(s->num_iterations, FINE_TUNING_EPOCHS * epoch_steps));
    }
    return ORTHIC_OK;
}

orthic_status plan_schedule(trainer *t, orthic_error *error) {
    run_state *state = &t->state;
    const run_settings *s = &state->settings;
    TRY(run_schedule(s, trainer_steps_per_epoch(t), state->warmup_steps, &t->schedule, error));
    state->warmup_steps = t->schedule.t_warmup;
    if (!t->folder.has_run || !same_length(s, &t->folder.newest.settings))
        state->cooldown_step =
            max_i64(state->step, (int64_t)fmin((double)s->num_iterations,
                                               schedule_cooldown_start(&t->schedule)));
    return ORTHIC_OK;
}
