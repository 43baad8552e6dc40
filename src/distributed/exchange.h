/* Sums an array over the ranks, each stretch at its owner, and hands the owners' stretches to all.
 *
 * Every stretch goes straight from rank to rank, so a rank sends what a ring would, in one round.
 * An owner adds the others' terms to its own in the order of their ranks, whenever they arrive. */
#pragma once

#include "distributed/ranks.h"
#include "kernels/kernels.h"

/* One message's worth. */
typedef struct {
    int64_t offset;
    int32_t count, owner;
    bool is_matrix; /* for the count of bytes */
} stretch;

/* From the highest offset down, as the backward pass completes them. Without memory, it only
 * counts.
 */
typedef struct {
    stretch *items;
    int64_t count, owned;
} stretch_list;

/* Adds elements [offset, offset + count), which lie below all that the list has. */
void stretches_add(stretch_list *list, const rank_group *ranks, int64_t offset, int64_t count,
                   int owner, bool is_matrix);

/* A place in the series of messages that an owner receives. */
typedef struct {
    int64_t item, number;
    int from;
} arrival;

typedef struct {
    const rank_group *ranks;
    const kernel_table *kernels;
    float *inbox;
    double sent_bytes[2]; /* by is_matrix; the caller clears them */
    /* The sum in progress. */
    const stretch_list *list;
    float *array;
    int64_t ready; /* items */
    int sends;
    arrival asked, added;
} exchange;

void exchange_lay_out(exchange *x, const rank_group *ranks, arena *memory);

/* Makes room for the messages of the longest of these lists. */
orthic_status exchange_reserve(const exchange *x, const stretch_list *lists, int count,
                               orthic_error *error);

/* A sum may be begun while the array is still being computed. Advancing sends all from offset
 * `ready` on and adds what has come, without waiting. */
void sum_begin(exchange *x, const stretch_list *list, float *array);
void sum_advance(exchange *x, int64_t ready);
void sum_finish(exchange *x);

void exchange_spread(exchange *x, const stretch_list *list, float *array);

/* From one rank to another, which both call it. */
void exchange_hand_over(const exchange *x, int from, int to, void *data, int64_t bytes);
