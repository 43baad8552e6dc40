#include "distributed/exchange.h"

#include "base/fp_mode.h"

/* The first slots are the inbox'b, and the rest are for sending. */
enum { BUCKET_FLOATS = 1 << 18, INBOX_SLOTS = 16 };

void buckets_add(bucket_list *list, const rank_group *ranks, int64_t offset, int64_t count,
                 int owner, bool is_matrix) {
    for (int64_t own; count > 0 && ranks->count > 1; count -= own) {
        own = even_piece(count, BUCKET_FLOATS);
        if (list->items)
            list->items[list->count] = (bucket){.offset = offset + count - own,
                                                .count = (int32_t)own,
                                                .owner = owner,
                                                .is_matrix = is_matrix};
        list->count++, list->owned += owner == ranks->rank;
    }
}

void exchange_lay_out(exchange *x, const rank_group *ranks, arena *memory) {
    *x = (exchange){.ranks = ranks};
    x->inbox = arena_floats(memory, ranks->count > 1 ? INBOX_SLOTS : 0, BUCKET_FLOATS);
}

orthic_status exchange_reserve(const exchange *x, const bucket_list *lists, int count,
                               orthic_error *error) {
    int64_t slots = 0;
    for (const bucket_list *list = lists; list < lists + count; list++)
        slots = max_i64(slots, list->count + list->owned * x->ranks->count);
    slots += INBOX_SLOTS;
    if (x->ranks->mpi && (slots > INT32_MAX || !x->ranks->mpi->reserve(x->ranks->link, (int)slots)))
        return OUT_OF_MEMORY(error, slots * (int64_t)sizeof(void *), "the messages between ranks");
    return ORTHIC_OK;
}

static void send_bucket(exchange *x, const bucket *b, const float *array, int to) {
    const int bytes = b->count * (int)sizeof(float);
    x->ranks->mpi->send(x->ranks->link, INBOX_SLOTS + x->sends++, array + b->offset, bytes, to);
    if (b->is_matrix)
        x->sent.matrices += bytes;
    else
        x->sent.others += bytes;
}

void reduce_scatter_begin(exchange *x, const bucket_list *list, float *array) {
    x->list = list, x->array = array, x->ready = x->sends = 0;
    x->posted = x->added = (arrival){0};
}

/* Moves on to a message that is for this rank; false if the items that are ready have no more. */
static bool find_arrival(const exchange *x, arrival *at) {
    const rank_group *ranks = x->ranks;
    for (; at->item < x->ready; at->item++, at->from = 0) {
        at->from += at->from == ranks->rank;
        if (x->list->items[at->item].owner == ranks->rank && at->from < ranks->count)
            return true;
    }
    return false;
}

static void add_arrivals(exchange *x, bool waits) {
    const transport *mpi = x->ranks->mpi;
    for (arrival *posted = &x->posted, *added = &x->added;; added->from++, added->number++) {
        for (; posted->number - added->number < INBOX_SLOTS && find_arrival(x, posted);
             posted->from++, posted->number++) {
            const int slot = (int)(posted->number % INBOX_SLOTS);
            mpi->receive(x->ranks->link, slot, x->inbox + (int64_t)slot * BUCKET_FLOATS,
                         x->list->items[posted->item].count * (int)sizeof(float), posted->from);
        }
        const int slot = (int)(added->number % INBOX_SLOTS);
        if (waits)
            mpi->wait(x->ranks->link, slot, 1);
        if (!mpi->is_done(x->ranks->link, slot) || !find_arrival(x, added))
            return;
        const bucket *b = &x->list->items[added->item];
        const fp_mode callers = fp_mode_enter();
        x->kernels->add_scaled(x->array + b->offset, x->inbox + (int64_t)slot * BUCKET_FLOATS, NULL,
                               b->count);
        fp_mode_restore(callers);
    }
}

void reduce_scatter_advance(exchange *x, int64_t ready) {
    if (x->list->count == 0)
        return;
    for (; x->ready < x->list->count && x->list->items[x->ready].offset >= ready; x->ready++) {
        const bucket *b = &x->list->items[x->ready];
        if (b->owner != x->ranks->rank)
            send_bucket(x, b, x->array, b->owner);
    }
    add_arrivals(x, false);
}

void reduce_scatter_finish(exchange *x) {
    if (x->list->count == 0)
        return;
    reduce_scatter_advance(x, 0);
    add_arrivals(x, true);
    x->ranks->mpi->wait(x->ranks->link, INBOX_SLOTS, x->sends);
}

void exchange_all_gather(exchange *x, const bucket_list *list, float *array) {
    const rank_group *ranks = x->ranks;
    x->sends = 0;
    for (int64_t i = 0; i < list->count; i++) {
        const bucket *b = &list->items[i];
        if (b->owner != ranks->rank)
            ranks->mpi->receive(ranks->link, INBOX_SLOTS + x->sends++, array + b->offset,
                                b->count * (int)sizeof(float), b->owner);
        for (int next = 1; b->owner == ranks->rank && next < ranks->count; next++)
            send_bucket(x, b, array, (ranks->rank + next) % ranks->count);
    }
    if (list->count > 0)
        ranks->mpi->wait(ranks->link, INBOX_SLOTS, x->sends);
}
