/* Whole runs, as the command needs them. */
#pragma once

#include "optim/schedule.h"
#include "orthic/train.h"
#include "settings/settings.h"

/* orthic_train. `is_reported` says that another rank has the same error, and should print it. */
orthic_status trainer_run(const orthic_settings *given, const orthic_callbacks *callbacks,
                          bool *is_reported, orthic_error *error);

/* The settings and the schedule that orthic_train would follow. */
orthic_status planned_schedule(const orthic_settings *given, run_settings *settings,
                               orthic_schedule *schedule, orthic_error *error);

/* A run without validation and files, on generated tokens unless there is data. */
orthic_status trainer_benchmark(const orthic_settings *given, const orthic_callbacks *callbacks,
                                orthic_error *error);
