/* Which weights a run trains: all, or adapters on a frozen base. */
#pragma once

#include "train/trainer.h"

/* Makes the adapter of the model in `init`, if it has one, the default. */
void adapter_defaults(const trainer *t, run_settings *defaults);

/* Once t->model.config has the sizes: checks the keys, and puts them into their usual form. */
orthic_status plan_adapters(trainer *t, const orthic_settings *given, orthic_error *error);

/* Once the precision is known, and t->parameters exists. */
orthic_status plan_trainable(trainer *t, orthic_error *error);
