#include "matmul/shared_blocks.h"

#include <stdatomic.h>
#include <string.h>

#include "threads/spin.h"

enum { PIECE_COLS = 64, PIECE_DEPTH = 128 }; /* multiples of every nr and kr */

packing_team packing_team_of(orthic_context *context, int index) {
    orthic_context *workers = context->workers;
    int first = index, end = index + 1;
    while (first > 0 && workers[first - 1].domain == workers[index].domain)
        first--;
    while (end < context->threads && workers[end].domain == workers[index].domain)
        end++;
    const int size = (int)even_piece(end - first, MAX_TEAM);
    first += (index - first) / size * size;
    return (packing_team){.workers = workers + first, .count = (int)min_i64(size, end - first)};
}

void shared_blocks_reset(orthic_context *context) {
    for (int i = 0; i < context->threads; i += packing_team_of(context, i).count)
        memset(&buffers_of(&context->workers[i])->team, 0, sizeof(team_blocks));
}

static team_blocks *lock(const packing_team *team) {
    team_blocks *blocks = &buffers_of(team->workers)->team;
    for (int64_t polls = 0;
         atomic_load_explicit(&blocks->is_locked, memory_order_relaxed) ||
         atomic_exchange_explicit(&blocks->is_locked, true, memory_order_acquire);
         polls++)
        spin_pause(polls);
    return blocks;
}

static void unlock(team_blocks *blocks) {
    atomic_store_explicit(&blocks->is_locked, false, memory_order_release);
}

static bool is_same_block(const block_key *a, const block_key *b) {
    return a->problem == b->problem && a->col == b->col && a->cols == b->cols &&
           a->start == b->start;
}

/* The block's slot, or else the free one that was used longest ago. A thread holds at most one, so
 * there always is a free one. */
static block_slot *take_slot(const packing_team *team, team_blocks *blocks, const block_key *key) {
    block_slot *oldest = blocks->slots;
    for (int i = 0; i < team->count * SLOTS_PER_THREAD; i++) {
        block_slot *slot = &blocks->slots[i];
        if (is_same_block(&slot->key, key))
            return slot;
        if (oldest->users > 0 || (slot->users == 0 && slot->last_use < oldest->last_use))
            oldest = slot;
    }
    oldest->key = *key;
    atomic_store_explicit(&oldest->next_piece, 0, memory_order_relaxed);
    atomic_store_explicit(&oldest->packed_pieces, 0, memory_order_relaxed);
    return oldest;
}

static void pack_together(block_slot *slot, const block_key *key, int64_t depth, packed_block to) {
    const matmul_problem *p = key->problem;
    const microkernel *kernel = p->blocks.kernel;
    /* A column's scale needs all of its depth. */
    const int64_t piece_depth = has_scales(kernel, &p->b) ? depth : PIECE_DEPTH,
                  across = ceil_div(key->cols, PIECE_COLS),
                  pieces = across * ceil_div(depth, piece_depth);
    for (int64_t piece; (piece = atomic_fetch_add(&slot->next_piece, 1)) < pieces;) {
        const int64_t col = piece % across * PIECE_COLS, start = piece / across * piece_depth;
        packed_block part = to;
        part.panels = element_at(to.panels, sum_dtype(kernel),
                                 col / kernel->nr * to.panel_stride +
                                     packed_steps(kernel, start) * kernel->nr);
        part.scales += col;
        pack_b_block(p, key->start + start, min_i64(piece_depth, depth - start), key->col + col,
                     min_i64(PIECE_COLS, key->cols - col), part);
        atomic_fetch_add(&slot->packed_pieces, 1);
    }
    for (int64_t polls = 0; atomic_load(&slot->packed_pieces) < pieces; polls++)
        spin_pause(polls);
}

packed_block shared_block_acquire(shared_hold *hold, block_key key, int64_t depth) {
    team_blocks *blocks = &buffers_of(hold->team.workers)->team;
    const bool is_held = hold->slot && is_same_block(&hold->slot->key, &key);
    if (!is_held) {
        lock(&hold->team);
        if (hold->slot)
            hold->slot->users--;
        hold->slot = take_slot(&hold->team, blocks, &key);
        hold->slot->users++, hold->slot->last_use = ++blocks->uses;
        unlock(blocks);
    }
    const int64_t index = hold->slot - blocks->slots;
    const microkernel *kernel = key.problem->blocks.kernel;
    pack_buffers *owner = buffers_of(&hold->team.workers[index / SLOTS_PER_THREAD]);
    const packed_block block = {.panels = owner->shared_b[index % SLOTS_PER_THREAD],
                                .panel_stride = packed_steps(kernel, depth) * kernel->nr,
                                .scales = owner->shared_b_scales[index % SLOTS_PER_THREAD]};
    if (!is_held)
        pack_together(hold->slot, &key, depth, block);
    return block;
}

void shared_block_release(shared_hold *hold) {
    if (!hold->slot)
        return;
    team_blocks *blocks = lock(&hold->team);
    hold->slot->users--, hold->slot = NULL;
    unlock(blocks);
}
