#include "train/plan/plan_length.h"

#include <float.h>

#include "train/plan/run_schedule.h"

enum { FINE_TUNING_PASSES = 3 }; /* the most, unless the length is given */

orthic_status plan_length(trainer *t, const orthic_settings *given, orthic_error *error) {
    run_settings *s = &t->state.settings;
    const int64_t pass = trainer_steps_per_pass(t);
    if (!isnan(s->epochs)) {
        const double steps = ceil(s->epochs * (double)pass * (1 - DBL_EPSILON));
        if (pass == 0)
            return FAIL(error, ORTHIC_INVALID, "epochs is set, but data is not");
        if (steps > option_find(settings_table(), "num_iterations")->most)
            return FAIL(error, ORTHIC_INVALID, "epochs is %g, which would be %.3g steps; lower it",
                        s->epochs, steps);
        s->num_iterations = (int64_t)steps;
    } else if (t->init.text[0] && pass > 0 && !settings_give(given, "num_iterations")) {
        const int64_t least = t->state.has_conversations && !s->debug ? pass : 0;
        s->num_iterations = max_i64(least, min_i64(s->num_iterations, FINE_TUNING_PASSES * pass));
    }
    return ORTHIC_OK;
}

orthic_status plan_schedule(trainer *t, orthic_error *error) {
    run_state *state = &t->state;
    const run_settings *s = &state->settings;
    TRY(run_schedule(s, trainer_steps_per_pass(t), state->warmup_steps, &t->schedule, error));
    state->warmup_steps = t->schedule.t_warmup;
    if (!t->folder.has_run || !same_length(s, &t->folder.newest.settings))
        state->cooldown_step =
            max_i64(state->step, (int64_t)fmin((double)s->num_iterations,
                                               schedule_cooldown_start(&t->schedule)));
    return ORTHIC_OK;
}
