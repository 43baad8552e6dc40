#include "distributed/owners.h"

#include <stdlib.h>

typedef struct {
    double work;
    int64_t item;
} update_cost;

static int costliest_first(const void *first, const void *second) {
    const update_cost *a = first, *b = second;
    return a->work != b->work ? (a->work < b->work) - (a->work > b->work)
                              : (a->item > b->item) - (a->item < b->item);
}

/* Longest processing time first: each tensor goes to the rank with the least work so far. */
static void balance(trained_tensors *tensors, update_cost *costs, double *loads, int ranks) {
    for (int64_t i = 0; i < tensors->count; i++)
        costs[i] = (update_cost){.work = tensors->items[i].work, .item = i};
    qsort(costs, (size_t)tensors->count, sizeof *costs, costliest_first);
    for (int64_t i = 0; i < tensors->count; i++) {
        trained_tensor *t = &tensors->items[costs[i].item];
        const bool needs_whole_rows = t->tensor.parameter->is_sparse;
        if ((t->tensor.role == ROLE_EMBEDDING && !needs_whole_rows) ||
            t->tensor.role == ROLE_HEAD) {
            t->owner = EVERY_RANK;
            continue;
        }
        for (int rank = 1; rank < ranks; rank++)
            t->owner = loads[rank] < loads[t->owner] ? rank : t->owner;
        loads[t->owner] += t->work;
    }
}

/* Replicates each tensor whose factors are smaller than it is. */
static void place_factors(trained_tensors *tensors) {
    for (int64_t i = 0; i < tensors->count; i++) {
        trained_tensor *t = &tensors->items[i];
        const int64_t size = t->factor_sizes[DION_DIRECTION] + t->factor_sizes[DION_FACTOR];
        t->is_replicated = size > 0 && size < t->tensor.rows * t->tensor.cols;
        for (int kind = 0; t->is_replicated && kind < DION_FACTOR_KINDS; kind++) {
            t->factor_offsets[kind] = tensors->factor_totals[kind];
            tensors->factor_totals[kind] += t->factor_sizes[kind];
        }
    }
}

orthic_status owners_assign(trained_tensors *tensors, int ranks, orthic_error *error) {
    if (ranks == 1)
        return ORTHIC_OK; /* rank 0 owns everything, and nothing is replicated */
    update_cost *costs = calloc((size_t)tensors->count, sizeof *costs);
    double *loads = calloc((size_t)ranks, sizeof *loads);
    const bool has_room = costs && loads;
    if (has_room) {
        balance(tensors, costs, loads, ranks);
        place_factors(tensors);
    }
    free(costs);
    free(loads);
    return has_room ? ORTHIC_OK
                    : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the list of tensors");
}
