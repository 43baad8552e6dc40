/* A team is up to MAX_TEAM adjacent workers of one cache domain. It packs each block of B once, and
 * keeps the last few.
 *
 * There is no barrier. A thread that needs a block packs the pieces that no thread has begun, and
 * waits only for those that others are packing at that moment. So a descheduled thread does not
 * hold up the team; at worst it packs a block again. */
#pragma once

#include "matmul/buffers.h"
#include "matmul/packed.h"

typedef struct {
    orthic_context *workers;
    int count;
} packing_team;

/* The team of worker number `index`. */
packing_team packing_team_of(orthic_context *context, int index);

/* Empties all teams' slots, before a parallel region in which they share. */
void shared_blocks_reset(orthic_context *context);

/* A thread's hold on one block of its team. It starts with no slot. */
typedef struct {
    packing_team team;
    block_slot *slot;
} shared_hold;

/* Lets go of the block that was held, and returns this one, packed. */
packed_block shared_block_acquire(shared_hold *hold, block_key key, int64_t depth);
void shared_block_release(shared_hold *hold);
