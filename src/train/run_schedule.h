/* From a run's settings to its schedule. */
#pragma once

#include "io/settings.h"
#include "optim/schedule.h"

orthic_status run_schedule(const run_settings *settings, orthic_schedule *schedule,
                           orthic_error *error);
