/* Schedules, for callers inside the project. */
#pragma once

#include "orthic/schedule.h"

orthic_status schedule_check(const orthic_schedule *schedule, orthic_error *error);

/* Both need a schedule that passed the check. */
double schedule_multiplier(const orthic_schedule *schedule, int64_t step);
/* The updates before the cooldown. Infinite if the schedule has none. */
double schedule_cooldown_start(const orthic_schedule *schedule);
