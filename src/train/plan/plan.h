/* What a run will do. */
#pragma once

#include "train/trainer.h"

/* Settles the settings, the data and the state to start from, and checks them against a run that
 * is in the folder. Writes nothing. A dry run needs no paths and takes no lock. */
orthic_status trainer_plan(trainer *t, const orthic_settings *given, bool dry_run,
                           orthic_error *error);

/* Returns false, and leaves the path as it is, if it does not exist. */
bool make_absolute(option_text *path);
