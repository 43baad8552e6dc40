#include "data/conversations/held_out.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/sizes.h"

typedef struct {
    uint64_t answer; /* a hash of the tokens in the loss */
    int64_t row;
} answer_key;

typedef struct {
    int64_t group; /* the first row that has the same answer */
    int64_t rows;  /* in that first row: how many have it */
    int64_t drawn; /* and how many of those are held out */
    bool is_held_out;
} row_state;

static int by_answer(const void *a, const void *b) {
    const answer_key *first = a, *second = b;
    return first->answer != second->answer
               ? (first->answer > second->answer ? 1 : -1)
               : (first->row > second->row) - (first->row < second->row);
}

static uint64_t answer_of(conversation row) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < row.length; i++)
        if (row.in_loss[i])
            sum = random_bits(sum, (uint64_t)row.tokens[i]);
    return sum;
}

/* Returns how many rows share their answer. */
static int64_t group_rows(const conversation_list *list, answer_key *keys, row_state *states) {
    const int64_t count = conversation_count(list);
    for (int64_t i = 0; i < count; i++)
        keys[i] = (answer_key){.answer = answer_of(conversation_at(list, i)), .row = i};
    qsort(keys, (size_t)count, sizeof *keys, by_answer);
    for (int64_t i = 0, first = 0; i < count; i++) {
        if (keys[i].answer != keys[first].answer)
            first = i;
        states[keys[i].row].group = keys[first].row;
        states[keys[first].row].rows++;
    }
    int64_t sharing = 0;
    for (int64_t i = 0; i < count; i++)
        sharing += states[i].rows > 1 ? states[i].rows : 0;
    return sharing;
}

static void remove_held_out(conversation_list *list, const row_state *states) {
    conversation_entry *entries = (conversation_entry *)list->entries.data;
    int64_t kept = 0, tokens = 0;
    for (int64_t i = 0; i < conversation_count(list); i++) {
        if (states[i].is_held_out)
            continue;
        const conversation row = conversation_at(list, i);
        memmove((int32_t *)list->tokens.data + tokens, row.tokens,
                (size_t)row.length * sizeof *row.tokens);
        memmove(list->in_loss.data + tokens, row.in_loss, (size_t)row.length);
        entries[kept] = entries[i], entries[kept++].start = tokens;
        tokens += row.length;
    }
    list->entries.count = kept * (int64_t)sizeof *entries;
    list->tokens.count = tokens * (int64_t)sizeof(int32_t), list->in_loss.count = tokens;
}

/* The goal is always met: half of the rows that share an answer may be drawn. */
static orthic_status draw(conversation_list *train, uint64_t seed, bool has_labels,
                          row_state *states, conversation_list *held_out, orthic_error *error) {
    const int64_t count = conversation_count(train);
    const uint64_t key = random_key(seed, RANDOM_HELD_OUT, 0);
    int64_t wanted = max_i64(1, min_i64(count / 10, MAX_DRAWN_ROWS));
    for (int64_t i = 0; i < count && wanted > 0; i++) {
        const int64_t row = random_shuffle(key, count, i);
        row_state *group = &states[states[row].group];
        if (group->drawn + 1 == group->rows && (group->rows > 1 || has_labels))
            continue;
        TRY(conversation_list_append(held_out, conversation_at(train, row), error));
        states[row].is_held_out = true, group->drawn++, wanted--;
    }
    remove_held_out(train, states);
    return ORTHIC_OK;
}

orthic_status held_out_draw(conversation_list *train, uint64_t seed, conversation_list *held_out,
                            orthic_error *error) {
    const int64_t count = conversation_count(train);
    answer_key *keys = calloc((size_t)count, sizeof *keys);
    row_state *states = calloc((size_t)count, sizeof *states);
    const orthic_status status =
        keys && states ? draw(train, seed, 2 * group_rows(train, keys, states) > count, states,
                              held_out, error)
                       : FAIL(error, ORTHIC_NO_MEMORY, "no memory to draw the held-out rows");
    free(keys);
    free(states);
    return status;
}
