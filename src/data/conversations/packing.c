#include "data/conversations/packing.h"

#include <stdlib.h>

#include "base/random.h"

enum {
    LEAST_PREFIX = 4,
    SAMPLED_ROWS = 64,
    PREFIX_USERS = 16, /* a batch has room for this many users of the longest prefix */
};

int64_t conversation_rows(const conversation *c) {
    int64_t rows = c->length - 1;
    while (!c->in_loss[rows])
        rows--;
    return rows;
}

/* The first rows that both have, and of which neither has a target. */
static int64_t shared_rows(const conversation *a, const conversation *b) {
    int64_t rows = 0;
    while (a->tokens[rows] == b->tokens[rows] && !a->in_loss[rows + 1] && !b->in_loss[rows + 1])
        rows++;
    return rows;
}

static int by_value(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* From all pairs of a random sample, since a file may be sorted by its system prompts. */
static void profile_prefixes(const conversation_list *list, length_profile *profile) {
    const int64_t count = conversation_count(list);
    conversation sample[SAMPLED_ROWS];
    int64_t shared[SAMPLED_ROWS * (SAMPLED_ROWS - 1) / 2], pairs = 0;
    for (int64_t i = 0; i < min_i64(count, SAMPLED_ROWS); i++) {
        sample[i] = conversation_at(list, random_shuffle(0, count, i));
        for (int64_t j = 0; j < i; j++)
            shared[pairs++] = shared_rows(&sample[i], &sample[j]);
    }
    if (pairs == 0)
        return;
    qsort(shared, (size_t)pairs, sizeof *shared, by_value);
    profile->shared = shared[pairs * 3 / 4], profile->most_shared = shared[pairs - 1];
}

length_profile conversations_profile(const conversation_list *list,
                                     const conversation_list *other) {
    const int64_t count = conversation_count(list);
    length_profile profile = {0};
    int64_t total = 0;
    for (int64_t i = 0; i < count + conversation_count(other); i++) {
        const conversation c =
            i < count ? conversation_at(list, i) : conversation_at(other, i - count);
        profile.longest = max_i64(profile.longest, conversation_rows(&c));
        total += i < count ? conversation_rows(&c) : 0;
    }
    profile_prefixes(list, &profile);
    profile.rest = max_i64(1, total / max_i64(1, count) - profile.shared);
    return profile;
}

pack_limits pack_limits_for(length_profile p, int64_t conversations, int64_t tokens,
                            bool keeps_rows_apart) {
    /* Batches that mostly fit would often leave a few rows for a pass of their own. */
    const int64_t typical = p.shared + conversations * p.rest;
    if (typical <= tokens)
        tokens = max_i64(tokens, typical + typical / 4);
    const int64_t wanted = max_i64(tokens, keeps_rows_apart ? 0 : p.most_shared + tokens / 2),
                  rows = min_i64(conversations * p.longest, max_i64(p.longest, wanted)),
                  most = min_i64(conversations, rows);
    return (pack_limits){
        .conversations = conversations,
        .sequences = most + most / 2,
        .rows = rows,
        .prefix_rows = keeps_rows_apart ? 0 : rows + min_i64(most, PREFIX_USERS) * p.most_shared,
        .kept_rows = keeps_rows_apart ? 0 : p.most_shared,
        .keeps_rows_apart = keeps_rows_apart};
}

conversation_packer packer_lay_out(arena *memory, pack_limits limits) {
    conversation_packer packer = {.limits = limits};
    token_batch *batch = &packer.batch;
    packer.queue = arena_take(memory, limits.conversations, sizeof *packer.queue);
    batch->cu_seqlens = arena_take(memory, limits.sequences + 1, sizeof *batch->cu_seqlens);
    batch->inputs = arena_take(memory, limits.rows, sizeof *batch->inputs);
    batch->positions = arena_take(memory, limits.rows, sizeof *batch->positions);
    batch->targets = arena_take(memory, limits.rows, sizeof *batch->targets);
    if (limits.keeps_rows_apart)
        return packer;
    batch->prefixes = arena_take(memory, limits.sequences, sizeof *batch->prefixes);
    batch->output_rows = arena_take(memory, limits.rows, sizeof *batch->output_rows);
    return packer;
}

void packer_add(conversation_packer *packer, conversation added) {
    added.length = conversation_rows(&added) + 1;
    packer->queue[packer->queued++] = added;
}

/* Equal ones keep the order of their list, so that any qsort gives the same batches. */
static int by_tokens(const void *first, const void *second) {
    const conversation *a = first, *b = second;
    for (int64_t i = 0; i < min_i64(a->length, b->length); i++)
        if (a->tokens[i] != b->tokens[i])
            return a->tokens[i] < b->tokens[i] ? -1 : 1;
    return a->length != b->length ? (a->length < b->length ? -1 : 1)
                                  : (a->tokens > b->tokens) - (a->tokens < b->tokens);
}

/* What is left in a batch. */
typedef struct {
    int64_t rows, prefix_rows;
} batch_room;

/* Conversations that are adjacent in the queue, and share a prefix if they are several. */
typedef struct {
    int64_t count, prefix;
    int64_t rows; /* without sharing */
} prefix_group;

static int64_t saved_rows(prefix_group g) { return (g.count - 1) * g.prefix; }

/* The group from the next conversation on, within the room that is left. A conversation joins
 * unless starting a new group with its successor saves more. */
static prefix_group next_group(const conversation_packer *packer, batch_room room) {
    const conversation *first = &packer->queue[packer->packed],
                       *end = &packer->queue[packer->queued];
    prefix_group g = {.count = 1, .prefix = first->length, .rows = first->length - 1};
    for (const conversation *c = first + 1; c < end; c++) {
        const prefix_group joined = {.count = g.count + 1,
                                     .prefix = min_i64(g.prefix, shared_rows(c - 1, c)),
                                     .rows = g.rows + c->length - 1};
        const int64_t with_next = c + 1 < end ? shared_rows(c, c + 1) : 0,
                      if_joined = max_i64(saved_rows(joined),
                                          joined.count * min_i64(joined.prefix, with_next));
        if (joined.prefix < LEAST_PREFIX || if_joined < saved_rows(g) + with_next ||
            joined.rows - saved_rows(joined) > room.rows ||
            joined.count * joined.prefix > room.prefix_rows)
            break;
        g = joined;
    }
    g.prefix = g.count > 1 ? g.prefix : 0;
    return g;
}

/* Appends rows [first, end) of the conversation as a sequence. */
static void add_sequence(token_batch *batch, const conversation *c, int64_t first, int64_t end,
                         int64_t prefix) {
    int64_t row = batch_rows(batch);
    for (int64_t i = first; i < end; i++, row++) {
        batch->inputs[row] = c->tokens[i], batch->positions[row] = (int32_t)i;
        if (!batch->output_rows) {
            batch->targets[row] = c->in_loss[i + 1] ? c->tokens[i + 1] : -1;
        } else if (c->in_loss[i + 1]) {
            batch->targets[batch->output_count] = c->tokens[i + 1];
            batch->output_rows[batch->output_count++] = (int32_t)row;
        }
    }
    if (batch->prefixes)
        batch->prefixes[batch->sequences] = prefix;
    batch->cu_seqlens[++batch->sequences] = row;
}

/* Appends the prefix of the conversations up to `end`, and as many of them as fit. */
static void add_group(conversation_packer *packer, int64_t end, int64_t prefix, batch_room *room) {
    token_batch *batch = &packer->batch;
    const int64_t sequence = prefix > 0 ? batch->sequences : -1;
    if (prefix > 0)
        add_sequence(batch, &packer->queue[packer->packed], 0, prefix, -1);
    room->rows -= prefix;
    for (; packer->packed < end; packer->packed++) {
        const conversation *c = &packer->queue[packer->packed];
        if (c->length - 1 - prefix > room->rows || prefix > room->prefix_rows)
            break;
        add_sequence(batch, c, prefix, c->length - 1, sequence);
        room->rows -= c->length - 1 - prefix, room->prefix_rows -= prefix;
    }
}

const token_batch *packer_next(conversation_packer *packer) {
    token_batch *batch = &packer->batch;
    batch_room room = {.rows = packer->limits.rows, .prefix_rows = packer->limits.prefix_rows};
    if (packer->packed == 0)
        qsort(packer->queue, (size_t)packer->queued, sizeof *packer->queue, by_tokens);
    batch->sequences = batch->output_count = batch->cu_seqlens[0] = 0;
    batch->inherits_prefix = packer->packed < packer->group_end;
    if (batch->inherits_prefix)
        add_group(packer, packer->group_end, packer->group_prefix, &room);
    while (packer_has_more(packer) && packer->packed >= packer->group_end &&
           packer->queue[packer->packed].length - 1 <= room.rows) {
        const prefix_group fitting = next_group(packer, room),
                           whole = next_group(
                               packer, (batch_room){.rows = INT64_MAX, .prefix_rows = INT64_MAX});
        const bool spans_batches =
            whole.count > fitting.count && whole.prefix <= packer->limits.kept_rows;
        if (spans_batches && batch->sequences > 0) /* only a batch's first sequence is handed on */
            break;
        const prefix_group g = spans_batches ? whole : fitting;
        packer->group_end = packer->packed + g.count, packer->group_prefix = g.prefix;
        add_group(packer, packer->group_end, g.prefix, &room);
    }
    batch->hands_on_prefix = packer->packed < packer->group_end;
    return batch;
}
