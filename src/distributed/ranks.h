/* The processes of a run. With one, every function here is trivial.
 *
 * A rank may fail alone, so each series of collectives starts with ranks_agree. A rank that has
 * failed calls it too, and no other is left waiting. */
#pragma once

#include "base/error.h"
#include "distributed/transport.h"

typedef struct {
    int rank, count;
    int on_this_machine, cores; /* the ranks there, and this one's share of its cores */
    const transport *mpi;       /* NULL if the rank is alone, or only plans for others */
    transport_link *link;
    bool is_single_threaded; /* MPI allows the process no other thread */
    bool has_shared_failure; /* the last ranks_agree returned a failure */
} rank_group;

/* The processes that mpirun or srun says it started, or 1. */
int launcher_ranks(void);

/* Loads the module, or says why that fails. */
orthic_status transport_load(const transport **mpi, orthic_error *error);

/* Joins the processes that the launcher started. Call ranks_leave after a failure too. */
orthic_status ranks_join(rank_group *group, orthic_error *error);
void ranks_leave(rank_group *group);

static inline bool is_first(const rank_group *group) { return group->rank == 0; }

/* Returns on all ranks the status and the error of the first that failed, if any did. */
orthic_status ranks_agree(rank_group *group, orthic_status status, orthic_error *error);

/* ranks_agree, unless `status` is a failure that ranks_agree has already shared. */
orthic_status ranks_settle(rank_group *group, orthic_status status, orthic_error *error);

void ranks_all_reduce(const rank_group *group, double *values, int64_t count);

/* Overwrites the others' data with the first rank's. */
void ranks_broadcast(const rank_group *group, void *data, int64_t bytes);

/* A blocking transfer, which both ranks call. It uses slot 0 of the transport, so call it after
 * exchange_reserve and between collectives. */
void ranks_send_receive(const rank_group *group, int from, int to, void *data, int64_t bytes);

/* Items [first, first + count) of a total that the ranks divide evenly. */
typedef struct {
    int64_t first, count;
} rank_part;

static inline rank_part part_of(int64_t total, int rank, int ranks) {
    const int64_t each = total / ranks, more = total % ranks;
    return (rank_part){rank * each + (rank < more ? rank : more), each + (rank < more)};
}

/* A rank takes its part of `total` sequences in micro-batches of up to `most`. All ranks have the
 * same number of them; the first may be empty, and the last is not unless the whole part is. */
int64_t micro_batch_count(const rank_group *ranks, int64_t total, int64_t most);
rank_part micro_batch_at(const rank_group *ranks, int64_t total, int64_t most, int64_t micro_batch);
