/* Which tokens a step trains on. */
#pragma once

#include "data/conversations/conversation_list.h"
#include "data/windows.h"
#include "settings/settings.h"

/* The sequences in one epoch. Each epoch cuts the training tokens from its own offset, and shuffles
 * the sequences. Needs train_count > length. */
int64_t sequences_per_epoch(const corpus *data, int64_t length);
int64_t steps_per_epoch(const corpus *data, const run_settings *settings);

/* Where sequence number `index` of a run starts: a function of these arguments alone. */
int64_t sequence_start(const corpus *data, int64_t length, uint64_t seed, int64_t index);

/* Fills the batch with the run's sequences from number `first` on. */
orthic_status batch_fill(const corpus *data, int64_t vocab_size, uint64_t seed, int64_t first,
                         const token_batch *batch, orthic_error *error);

/* The conversations of a step. Each epoch shuffles them, and deals them out evenly over the fewest
 * steps that batch_size allows, so that it takes each of them once. */
typedef struct {
    const conversation_list *list;
    uint64_t key;
    int64_t first, count;
} conversation_draw;

conversation_draw draw_conversations(const conversation_list *list, const run_settings *settings,
                                     int64_t step);
conversation drawn_conversation(const conversation_draw *draw, int64_t index);
