/* A run whose data is conversations. */
#pragma once

#include "train/trainer.h"

/* The request points into the settings. */
conversation_request conversation_request_of(const run_settings *settings,
                                             tokenizer_files *tokenizer);

/* Whether any key is given that says how rows are read. */
bool gives_kind_of_data(const orthic_settings *given);

/* Sets t->state.has_conversations, for data that the run has not seen before. */
orthic_status plan_kind_of_data(trainer *t, const orthic_settings *given, orthic_error *error);

/* Reads the conversations, once the model's tokenizer is known. */
orthic_status plan_conversations(trainer *t, orthic_error *error);
