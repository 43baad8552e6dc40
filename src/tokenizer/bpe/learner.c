/* Each distinct word is a linked list of tokens, and each pair has a list of its places, so a merge
 * visits only those. A pair gains places only during the merge that makes its newer token. So
 * counts only fall afterwards, and the heap may hold old ones. */
#include "tokenizer/bpe/learner.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/system.h"
#include "tokenizer/bpe/model.h"

enum { NONE = -1, MAX_WORD_BYTES = 512 << 20 }; /* three places a byte then fit 31 bits */

typedef struct {
    int32_t before, after; /* in its word, or NONE */
    int32_t pair;          /* that starts here, or NONE */
    int64_t weight;        /* its word's count */
} token_node;

typedef struct {
    int32_t node, next; /* the node may have another pair by now */
} pair_place;

typedef struct {
    token_pair tokens;
    int64_t count;
    int32_t places; /* the first, or NONE */
} counted_pair;

typedef struct {
    int64_t count;
    uint64_t order; /* among equal counts, the lowest wins */
    int32_t pair;
} candidate;

struct bpe_learner {
    token_node *nodes;
    pair_place *places;
    int32_t place_count, token_count;
    byte_buffer pairs, heap; /* counted_pair, candidate */
    /* By token: the latest pair that starts with it, and that ends with it. */
    int32_t *starting, *ending;
    int32_t of_bytes[BYTE_TOKENS][BYTE_TOKENS];
};

static counted_pair *pair_at(const bpe_learner *l, int32_t index) {
    return (counted_pair *)l->pairs.data + index;
}

static int32_t pair_count(const bpe_learner *l) {
    return (int32_t)(l->pairs.count / (int64_t)sizeof(counted_pair));
}

/* As in `tokenizers`, whose ids follow the bytes' spellings, and then the merges. */
static uint64_t order_of(int32_t token) {
    return (uint64_t)(token < BYTE_TOKENS ? bpe_character_of((unsigned char)token)
                                          : BYTE_TOKENS + token);
}

static bool beats(candidate a, candidate b) {
    return a.count != b.count ? a.count > b.count : a.order < b.order;
}

static orthic_status offer_pairs(bpe_learner *l, int32_t first, orthic_error *error) {
    for (int32_t index = first; index < pair_count(l); index++) {
        const counted_pair *p = pair_at(l, index);
        const candidate offered = {.count = p->count,
                                   .order =
                                       order_of(p->tokens.left) << 32 | order_of(p->tokens.right),
                                   .pair = index};
        if (offered.count == 0)
            continue;
        int64_t at = l->heap.count / (int64_t)sizeof offered;
        TRY(buffer_append(&l->heap, &offered, sizeof offered, error));
        candidate *heap = (candidate *)l->heap.data;
        for (; at > 0 && beats(offered, heap[(at - 1) / 2]); at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
        heap[at] = offered;
    }
    return ORTHIC_OK;
}

static void replace_top(candidate *heap, int64_t count, candidate moved) {
    int64_t at = 0;
    for (int64_t child; (child = 2 * at + 1) < count; heap[at] = heap[child], at = child) {
        child += child + 1 < count && beats(heap[child + 1], heap[child]);
        if (!beats(heap[child], moved))
            break;
    }
    heap[at] = moved;
}

/* NONE if no pair is left. */
static int32_t take_best_pair(bpe_learner *l) {
    candidate *heap = (candidate *)l->heap.data;
    while (l->heap.count > 0) {
        const int64_t count = l->heap.count / (int64_t)sizeof *heap;
        candidate top = heap[0];
        const bool is_current = top.count == pair_at(l, top.pair)->count;
        top.count = pair_at(l, top.pair)->count;
        if (!is_current && top.count > 0) {
            replace_top(heap, count, top);
            continue;
        }
        l->heap.count -= (int64_t)sizeof *heap;
        replace_top(heap, count - 1, heap[count - 1]);
        if (is_current)
            return top.pair;
    }
    return NONE;
}

/* Starts a pair at a node. `known` holds its index, if that has been made. */
static orthic_status place_pair(bpe_learner *l, int32_t node, token_pair tokens, int32_t *known,
                                orthic_error *error) {
    if (*known == NONE || pair_at(l, *known)->tokens.left != tokens.left ||
        pair_at(l, *known)->tokens.right != tokens.right) {
        const counted_pair fresh = {.tokens = tokens, .places = NONE};
        TRY(buffer_append(&l->pairs, &fresh, sizeof fresh, error));
        *known = pair_count(l) - 1;
    }
    counted_pair *p = pair_at(l, *known);
    l->nodes[node].pair = *known, p->count += l->nodes[node].weight;
    l->places[l->place_count] = (pair_place){.node = node, .next = p->places};
    p->places = l->place_count++;
    return ORTHIC_OK;
}

/* Returns the tokens of the pair that started there. */
static token_pair remove_pair(bpe_learner *l, token_node *node) {
    counted_pair *p = pair_at(l, node->pair);
    p->count -= node->weight, node->pair = NONE;
    return p->tokens;
}

/* Joins a node and the next into the newest token. */
static orthic_status join(bpe_learner *l, int32_t at, orthic_error *error) {
    const int32_t made = l->token_count - 1;
    token_node *node = &l->nodes[at], *second = &l->nodes[node->after];
    remove_pair(l, node);
    node->after = second->after;
    if (node->before != NONE) {
        const token_pair tokens = {.left = remove_pair(l, &l->nodes[node->before]).left,
                                   .right = made};
        TRY(place_pair(l, node->before, tokens, &l->starting[tokens.left], error));
    }
    if (node->after == NONE)
        return ORTHIC_OK;
    l->nodes[node->after].before = at;
    const token_pair tokens = {.left = made, .right = remove_pair(l, second).right};
    return place_pair(l, at, tokens,
                      tokens.right == made ? &l->starting[made] : &l->ending[tokens.right], error);
}

/* A run such as aaaaa is joined from its start, as in encoding. */
static orthic_status join_run(bpe_learner *l, int32_t at, int32_t pair, orthic_error *error) {
    while (l->nodes[at].before != NONE && l->nodes[l->nodes[at].before].pair == pair)
        at = l->nodes[at].before;
    for (; at != NONE && l->nodes[at].pair == pair; at = l->nodes[at].after)
        TRY(join(l, at, error));
    return ORTHIC_OK;
}

orthic_status bpe_learner_next(bpe_learner *l, byte_buffer *merges, orthic_error *error) {
    const int32_t best = take_best_pair(l), first_new = pair_count(l);
    if (best == NONE)
        return ORTHIC_OK;
    TRY(buffer_append(merges, &pair_at(l, best)->tokens, sizeof(token_pair), error));
    l->token_count++;
    for (int32_t i = pair_at(l, best)->places; i != NONE; i = l->places[i].next)
        if (l->nodes[l->places[i].node].pair == best)
            TRY(join_run(l, l->places[i].node, best, error));
    return offer_pairs(l, first_new, error);
}

static orthic_status add_word(bpe_learner *l, const word_counts *words, const counted_word *word,
                              orthic_error *error) {
    const unsigned char *bytes = (const unsigned char *)words->bytes.data;
    const int32_t first = (int32_t)word->start, last = first + (int32_t)word->length - 1;
    for (int32_t at = first; at <= last; at++) {
        l->nodes[at] = (token_node){.before = at > first ? at - 1 : NONE,
                                    .after = at < last ? at + 1 : NONE,
                                    .pair = NONE,
                                    .weight = word->count};
        if (at < last)
            TRY(place_pair(l, at, (token_pair){.left = bytes[at], .right = bytes[at + 1]},
                           &l->of_bytes[bytes[at]][bytes[at + 1]], error));
    }
    return ORTHIC_OK;
}

/* A join removes a node and adds two places at most. */
static bpe_learner *lay_out(arena *memory, int64_t bytes, int64_t tokens) {
    bpe_learner *l = arena_take(memory, 1, sizeof *l);
    token_node *nodes = arena_take(memory, bytes, sizeof *nodes);
    pair_place *places = arena_take(memory, 3 * bytes, sizeof *places);
    int32_t *latest = arena_take(memory, 2 * tokens, sizeof *latest);
    if (!l)
        return NULL;
    memset(l, 0, sizeof *l);
    l->nodes = nodes, l->places = places, l->token_count = BYTE_TOKENS;
    l->starting = memset(latest, NONE, 2 * (size_t)tokens * sizeof *latest);
    l->ending = latest + tokens;
    memset(l->of_bytes, NONE, sizeof l->of_bytes);
    return l;
}

orthic_status bpe_learner_create(const word_counts *words, int64_t most_merges, bpe_learner **made,
                                 orthic_error *error) {
    const int64_t bytes = words->bytes.count, tokens = BYTE_TOKENS + min_i64(most_merges, bytes);
    *made = NULL;
    if (bytes > MAX_WORD_BYTES)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "the distinct words have %s, and at most %s are possible; use less text",
                    bytes_text(bytes).text, bytes_text(MAX_WORD_BYTES).text);
    arena size = {0};
    lay_out(&size, bytes, tokens);
    arena memory = {.base =
                        size.used <= system_memory_available() ? memory_allocate(size.used) : NULL};
    if (!(*made = lay_out(&memory, bytes, tokens)))
        return OUT_OF_MEMORY(error, size.used, "the pairs of the distinct words");
    for (int64_t i = 0; i < words->slot_count; i++)
        if (words->slots[i].count > 0)
            TRY(add_word(*made, words, &words->slots[i], error));
    return offer_pairs(*made, 0, error);
}

void bpe_learner_destroy(bpe_learner *learner) {
    if (!learner)
        return;
    free(learner->pairs.data);
    free(learner->heap.data);
    free(learner);
}
