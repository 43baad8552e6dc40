/* Reduce-scatter and all-gather of an array in buckets, each of which has an owner.
 *
 * Every bucket goes straight from rank to rank, so a rank sends what a ring would, in one round.
 * An owner adds the others' terms to its own in the order of their ranks, whenever they arrive. */
#pragma once

#include "distributed/ranks.h"
#include "kernels/kernels.h"

/* A range of the array that is sent as one message. */
typedef struct {
    int64_t offset;
    int32_t count, owner;
    bool is_matrix; /* for the count of bytes */
} bucket;

/* From the highest offset down, as the backward pass completes them. If `items` is NULL,
 * buckets_add only counts. */
typedef struct {
    bucket *items;
    int64_t count, owned;
} bucket_list;

/* Adds elements [offset, offset + count), which lie below all that the list has. */
void buckets_add(bucket_list *list, const rank_group *ranks, int64_t offset, int64_t count,
                 int owner, bool is_matrix);

/* A place in the series of messages that an owner receives. */
typedef struct {
    int64_t item, number;
    int from;
} arrival;

typedef struct {
    double matrices, others;
} sent_bytes;

typedef struct {
    const rank_group *ranks;
    const kernel_table *kernels;
    float *inbox;
    sent_bytes sent;
    /* The reduce-scatter in progress. */
    const bucket_list *list;
    float *array;
    int64_t ready; /* items */
    int sends;
    arrival posted, added;
} exchange;

void exchange_lay_out(exchange *x, const rank_group *ranks, arena *memory);

/* Makes room for the messages of the longest of these lists. */
orthic_status exchange_reserve(const exchange *x, const bucket_list *lists, int count,
                               orthic_error *error);

/* A reduce-scatter may begin while the array is still being computed. Advancing sends the buckets
 * from offset `ready` on and adds those that have arrived, without blocking. */
void reduce_scatter_begin(exchange *x, const bucket_list *list, float *array);
void reduce_scatter_advance(exchange *x, int64_t ready);
void reduce_scatter_finish(exchange *x);

void exchange_all_gather(exchange *x, const bucket_list *list, float *array);
