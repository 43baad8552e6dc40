#include "distributed/transport.h"

#include <mpi.h>
#include <stdlib.h>

struct transport_link {
    MPI_Comm ranks;
    MPI_Request *slots;
};

static void end_mpi(void) {
    int has_ended;
    MPI_Finalized(&has_ended);
    if (!has_ended)
        MPI_Finalize();
}

/* Only the calling thread uses MPI, but a later run may be called from another. */
static thread_grant start(void) {
    int has_started, level, is_main;
    MPI_Initialized(&has_started);
    if (!has_started) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
        atexit(end_mpi);
    }
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    return !is_main && level < MPI_THREAD_SERIALIZED ? GRANTS_NO_CALLS
           : level < MPI_THREAD_FUNNELED             ? GRANTS_ONE_THREAD
                                                     : GRANTS_THREADS;
}

static transport_link *open_link(int *rank, int *count) {
    transport_link *link = calloc(1, sizeof *link);
    if (!link)
        return NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &link->ranks);
    MPI_Comm_set_errhandler(link->ranks, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(link->ranks, rank);
    MPI_Comm_size(link->ranks, count);
    return link;
}

static void close_link(transport_link *link) {
    MPI_Comm_free(&link->ranks);
    free((void *)link->slots);
    free(link);
}

static void all_reduce_sum(transport_link *link, double *values, int count) {
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, link->ranks);
}

static int all_reduce_min(transport_link *link, int value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, link->ranks);
    return value;
}

static void broadcast(transport_link *link, void *data, int bytes, int from) {
    MPI_Bcast(data, bytes, MPI_BYTE, from, link->ranks);
}

static void all_gather(transport_link *link, const void *own, int bytes, void *all) {
    MPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, link->ranks);
}

static bool reserve(transport_link *link, int slots) {
    free((void *)link->slots);
    link->slots = (MPI_Request *)calloc((size_t)slots, sizeof(MPI_Request));
    for (int i = 0; link->slots && i < slots; i++)
        link->slots[i] = MPI_REQUEST_NULL;
    return link->slots;
}

static void send(transport_link *link, int slot, const void *data, int bytes, int to) {
    MPI_Isend(data, bytes, MPI_BYTE, to, 0, link->ranks, &link->slots[slot]);
}

static void receive(transport_link *link, int slot, void *data, int bytes, int from) {
    MPI_Irecv(data, bytes, MPI_BYTE, from, 0, link->ranks, &link->slots[slot]);
}

static bool is_done(transport_link *link, int slot) {
    int done;
    if (link->slots[slot] == MPI_REQUEST_NULL) /* MPI_Test on it would make no progress */
        MPI_Iprobe(MPI_ANY_SOURCE, 1, link->ranks, &done, MPI_STATUS_IGNORE);
    MPI_Test(&link->slots[slot], &done, MPI_STATUS_IGNORE);
    return done;
}

static void wait_for(transport_link *link, int first_slot, int count) {
    for (int slot = first_slot; slot < first_slot + count; slot++)
        MPI_Wait(&link->slots[slot], MPI_STATUS_IGNORE);
}

extern __attribute__((visibility("default"))) const transport orthic_transport_2;
const transport orthic_transport_2 = {.start = start,
                                      .open = open_link,
                                      .close = close_link,
                                      .all_reduce_sum = all_reduce_sum,
                                      .all_reduce_min = all_reduce_min,
                                      .broadcast = broadcast,
                                      .all_gather = all_gather,
                                      .reserve = reserve,
                                      .send = send,
                                      .receive = receive,
                                      .is_done = is_done,
                                      .wait = wait_for};
