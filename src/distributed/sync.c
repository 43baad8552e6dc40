#include "distributed/sync.h"

#include "linalg/arrays.h"

static void add_buckets(sync_strategy *sync, const trained_tensor *t) {
    const rank_group *ranks = sync->messages.ranks;
    const int64_t offset = t->tensor.offset, count = t->tensor.rows * t->tensor.cols;
    if (t->is_replicated) {
        for (int kind = 0; kind < DION_FACTOR_KINDS; kind++)
            buckets_add(&sync->factor_buckets[kind], ranks, t->factor_offsets[kind],
                        t->factor_sizes[kind], t->owner, true);
    } else if (t->owner == EVERY_RANK) {
        for (int rank = ranks->count - 1; rank >= 0; rank--) {
            const rank_part shard = part_of(count, rank, ranks->count);
            buckets_add(&sync->buckets, ranks, offset + shard.first, shard.count, rank, false);
        }
    } else {
        buckets_add(&sync->buckets, ranks, offset, count, t->owner, t->tensor.role == ROLE_MATRIX);
    }
}

/* From the last tensor to the first, the order of the backward pass. */
static void list_buckets(sync_strategy *sync, const trained_tensors *tensors) {
    for (int64_t i = tensors->count - 1; i >= 0; i--)
        add_buckets(sync, &tensors->items[i]);
}

static bucket_list room_for(bucket_list counted, arena *memory) {
    return (bucket_list){.items = arena_take(memory, counted.count, sizeof(bucket))};
}

void sync_lay_out(sync_strategy *sync, const rank_group *ranks, const trained_tensors *tensors,
                  float *weights, float *grads, arena *memory) {
    *sync = (sync_strategy){.weights = weights, .grads = grads};
    exchange_lay_out(&sync->messages, ranks, memory);
    list_buckets(sync, tensors); /* only counts, since the lists have no memory yet */
    sync->buckets = room_for(sync->buckets, memory);
    for (int kind = 0; kind < DION_FACTOR_KINDS; kind++) {
        sync->factor_buckets[kind] = room_for(sync->factor_buckets[kind], memory);
        sync->factors[kind] = arena_floats(memory, 1, tensors->factor_totals[kind]);
    }
    list_buckets(sync, tensors);
}

orthic_status sync_prepare(orthic_context *context, sync_strategy *sync, orthic_error *error) {
    const bucket_list lists[] = {sync->buckets, sync->factor_buckets[DION_DIRECTION],
                                 sync->factor_buckets[DION_FACTOR]};
    sync->messages.kernels = kernels_of(context);
    return exchange_reserve(&sync->messages, lists, COUNT_OF(lists), error);
}

void sync_begin(sync_strategy *sync) {
    reduce_scatter_begin(&sync->messages, &sync->buckets, sync->grads);
}

void sync_gradients_ready(void *sync, int64_t offset) {
    reduce_scatter_advance(&((sync_strategy *)sync)->messages, offset);
}

void sync_finish(sync_strategy *sync) { reduce_scatter_finish(&sync->messages); }

void sync_all_gather_weights(sync_strategy *sync) {
    exchange_all_gather(&sync->messages, &sync->buckets, sync->weights);
}

void sync_reduce_scatter_factors(orthic_context *context, sync_strategy *sync, dion_factor kind) {
    const rank_group *ranks = sync->messages.ranks;
    const bucket_list *list = &sync->factor_buckets[kind];
    reduce_scatter_begin(&sync->messages, list, sync->factors[kind]);
    reduce_scatter_finish(&sync->messages);
    for (int64_t i = 0; i < list->count; i++) {
        float *sum = sync->factors[kind] + list->items[i].offset;
        if (list->items[i].owner == ranks->rank)
            array_scale(context, sum, 1 / (float)ranks->count, sum, list->items[i].count);
    }
}

void sync_all_gather_factors(sync_strategy *sync, dion_factor kind) {
    exchange_all_gather(&sync->messages, &sync->factor_buckets[kind], sync->factors[kind]);
}

sent_bytes sync_take_sent_bytes(sync_strategy *sync) {
    const sent_bytes sent = sync->messages.sent;
    sync->messages.sent = (sent_bytes){0};
    return sent;
}
