/* From a run's settings to its schedule. */
#pragma once

#include "optim/schedule.h"
#include "orthic/train.h"
#include "settings/settings.h"

/* `steps_per_epoch` is 0 if there is no data to count. `warmup_steps`, unless NaN, is a warmup to
 * keep. */
orthic_status run_schedule(const run_settings *settings, int64_t steps_per_epoch,
                           double warmup_steps, orthic_schedule *schedule, orthic_error *error);

/* NaN if the time is not set. */
double steps_of_time(time_span time, const run_settings *settings, int64_t steps_per_epoch);

/* Warns of a schedule that is allowed, but may not be meant. `name` is NULL, or tells one schedule
 * from others. */
void warn_of_schedule(const run_settings *settings, const orthic_schedule *schedule,
                      const char *name, const orthic_callbacks *callbacks);

bool same_length(const run_settings *a, const run_settings *b);
bool same_warmup(const run_settings *a, const run_settings *b);
