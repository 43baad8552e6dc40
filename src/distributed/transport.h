/* What the trainer needs of MPI. Only the module liborthic-mpi links it, and gives this table.
 * A failure inside MPI ends the job, with MPI's own message. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TRANSPORT_MODULE "liborthic-mpi.so"
#define TRANSPORT_SYMBOL "orthic_transport_2"

typedef struct transport_link transport_link;

/* What the thread level that MPI granted allows the calling thread. */
typedef enum { GRANTS_NO_CALLS, GRANTS_ONE_THREAD, GRANTS_THREADS } thread_grant;

/* Sizes are below 2^31. Messages from one rank to another arrive in their order. */
typedef struct {
    /* Starts MPI unless the program has; it then ends with the process. */
    thread_grant (*start)(void);
    /* NULL without memory. */
    transport_link *(*open)(int *rank, int *count);
    void (*close)(transport_link *link);

    /* All ranks call these. */
    void (*all_reduce_sum)(transport_link *link, double *values, int count);
    int (*all_reduce_min)(transport_link *link, int value);
    void (*broadcast)(transport_link *link, void *data, int bytes, int from);
    void (*all_gather)(transport_link *link, const void *own, int bytes, void *all);

    /* Each message in flight has a slot below the number reserved. False without memory. */
    bool (*reserve)(transport_link *link, int slots);
    void (*send)(transport_link *link, int slot, const void *data, int bytes, int to);
    void (*receive)(transport_link *link, int slot, void *data, int bytes, int from);
    /* Also lets MPI make progress on all other messages. An idle slot is done. */
    bool (*is_done)(transport_link *link, int slot);
    void (*wait)(transport_link *link, int first_slot, int count);
} transport;
