/* Which tokens a step trains on. */
#pragma once

#include "data/windows.h"
#include "settings/settings.h"

/* The sequences in one epoch. Each epoch cuts the training tokens from its own offset, and shuffles
 * the sequences. Needs train_count > length. */
int64_t sequences_per_pass(const corpus *data, int64_t length);
int64_t steps_per_pass(const corpus *data, const run_settings *settings);

/* Where sequence number `index` of a run starts: a function of these arguments alone. */
int64_t sequence_start(const corpus *data, int64_t length, uint64_t seed, int64_t index);

/* Fills the batch with the run's sequences from number `first` on. */
orthic_status batch_fill(const corpus *data, int64_t vocab_size, uint64_t seed, int64_t first,
                         const token_batch *batch, orthic_error *error);
