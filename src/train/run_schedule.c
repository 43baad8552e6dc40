#include "train/run_schedule.h"

orthic_status run_schedule(const run_settings *settings, orthic_schedule *schedule,
                           orthic_error *error) {
    *schedule = orthic_schedule_defaults(ORTHIC_WARMUP_STABLE_DECAY);
    schedule->t_max = (double)settings->num_iterations;
    schedule->t_warmup = nearbyint(settings->warmup_ratio * schedule->t_max);
    schedule->t_cooldown = nearbyint(settings->warmdown_ratio * schedule->t_max);
    return schedule_check(schedule, error);
}
