/* A run's model and its data. */
#pragma once

#include "train/trainer.h"

/* Reads the description of the model that `init` names, and resolves the settings over its own. */
orthic_status plan_fine_tuning(trainer *t, const orthic_settings *given, orthic_error *error);

/* Completes the model's description from the settings, and opens the data if there is any. */
orthic_status plan_model_and_data(trainer *t, const orthic_settings *given, orthic_error *error);

/* Once the length is known: sizes a new n-gram table, since filling and saving a large one would
 * take much of a short run. */
void plan_ngram_rows(trainer *t);
int64_t ngram_rows_for_length(const trainer *t); /* the size that it would choose */
