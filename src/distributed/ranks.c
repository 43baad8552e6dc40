#include "distributed/ranks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "threads/context.h"
#include "threads/topology.h"

#define OR_ALONE "; to train in this process alone, set --dp_size 1"

/* `srun --pty` counts its shell as one of the step's tasks. The ranks of an srun in that shell
 * inherit its variables, but have no terminal, and get a rank from PMI. */
static bool is_in_slurm_shell(void) {
    if (!getenv("SLURM_PTY_PORT"))
        return false;
    const int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0 || (!getenv("PMIX_RANK") && !getenv("PMI_RANK"));
}

int launcher_ranks(void) {
    const char *value = getenv("OMPI_COMM_WORLD_SIZE");
    if (!value)
        value = getenv("PMI_SIZE");
    if (!value && !is_in_slurm_shell())
        value = getenv("SLURM_STEP_NUM_TASKS");
    return value ? (int)max_i64(1, min_i64(INT32_MAX, strtol(value, NULL, 10))) : 1;
}

/* It stays loaded, since it ends MPI when the process ends. MPI's own modules need its symbols. */
orthic_status transport_load(const transport **mpi, orthic_error *error) {
    void *module = dlopen(TRANSPORT_MODULE, RTLD_NOW | RTLD_GLOBAL);
    *mpi = module ? dlsym(module, TRANSPORT_SYMBOL) : NULL;
    const char *cause = dlerror();
    return *mpi ? ORTHIC_OK : FAIL(error, ORTHIC_INVALID, "%s", cause ? cause : "it is empty");
}

typedef struct {
    char text[64];
} host_name;

static host_name own_host(void) {
    host_name name = {0};
    gethostname(name.text, sizeof name.text - 1);
    return name;
}

/* A rank's machine, and the physical cores that it may use there, by their lowest CPUs. */
typedef struct {
    host_name host;
    bool may_use[];
} rank_place;

/* A core that several ranks may use counts in equal parts for each. */
static void count_share(rank_group *group, const topology *machine, const char *all, size_t each) {
    const rank_place *own = (const rank_place *)(all + (size_t)group->rank * each);
    double share = 1e-6;
    for (size_t core = 0; core < each - sizeof *own; core++) {
        if (!own->may_use[core])
            continue;
        int users = 0;
        group->on_this_machine = 0;
        for (int rank = 0; rank < group->count; rank++) {
            const rank_place *other = (const rank_place *)(all + (size_t)rank * each);
            const bool is_here = strcmp(other->host.text, own->host.text) == 0;
            group->on_this_machine += is_here, users += is_here && other->may_use[core];
        }
        share += 1.0 / users;
    }
    const int64_t quota = machine->quota / max_i64(1, group->on_this_machine);
    group->cores = (int)max_i64(1, min_i64((int64_t)share, min_i64(quota, MAX_THREADS)));
}

static orthic_status gather_places(rank_group *group, const topology *machine,
                                   orthic_error *error) {
    const int most_cpus = -group->mpi->all_reduce_min(group->link, -machine->mask_size);
    const size_t each = sizeof(rank_place) + (size_t)most_cpus;
    char *all = calloc((size_t)group->count + 1, each); /* the last is this rank's, to send */
    const orthic_status status = ranks_agree(
        group, all ? ORTHIC_OK : FAIL(error, ORTHIC_NO_MEMORY, "no memory for the ranks"), error);
    if (status == ORTHIC_OK && all) {
        rank_place *own = (rank_place *)(all + (size_t)group->count * each);
        own->host = own_host();
        for (int i = 0; i < machine->count; i++)
            own->may_use[machine->cpus[i].core] = true;
        group->mpi->all_gather(group->link, own, (int)each, all);
        count_share(group, machine, all, each);
    }
    free(all);
    return status;
}

static orthic_status share_cores(rank_group *group, orthic_error *error) {
    topology machine;
    orthic_status status = ranks_agree(group, topology_of_caller(&machine, error), error);
    if (status == ORTHIC_OK)
        status = gather_places(group, &machine, error);
    free(machine.cpus);
    return status;
}

orthic_status ranks_join(rank_group *group, orthic_error *error) {
    const int launched = launcher_ranks();
    const transport *mpi;
    if (launched == 1)
        return ORTHIC_OK;
    if (transport_load(&mpi, error) != ORTHIC_OK) {
        error_prefix(error, ORTHIC_INVALID,
                     "a launcher started %d ranks, which would overwrite each other, since this "
                     "Orthic has no MPI (",
                     launched);
        return error_suffix(error, ORTHIC_INVALID,
                            "); install Open MPI's headers and build it again" OR_ALONE);
    }
    const thread_grant grant = mpi->start();
    if (grant == GRANTS_NO_CALLS)
        return FAIL(error, ORTHIC_INVALID,
                    "MPI allows calls only from the thread that started it; train on that thread, "
                    "or start MPI with MPI_THREAD_SERIALIZED");
    group->is_single_threaded = grant == GRANTS_ONE_THREAD;
    group->link = mpi->open(&group->rank, &group->count);
    if (!group->link)
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory to start MPI");
    group->mpi = mpi;
    if (group->count != launched)
        return FAIL(error, ORTHIC_INVALID,
                    "the launcher started %d ranks, but MPI joined %d; use the mpirun of the MPI "
                    "that Orthic was built with, or srun --mpi=pmix" OR_ALONE,
                    launched, group->count);
    return share_cores(group, error);
}

void ranks_leave(rank_group *group) {
    if (group->mpi)
        group->mpi->close(group->link);
    group->mpi = NULL;
}

orthic_status ranks_agree(rank_group *group, orthic_status status, orthic_error *error) {
    if (!group->mpi)
        return status;
    const int culprit =
        group->mpi->all_reduce_min(group->link, status == ORTHIC_OK ? group->count : group->rank);
    group->has_shared_failure = culprit < group->count;
    if (culprit == group->count)
        return ORTHIC_OK;
    orthic_error shared = {status};
    if (culprit == group->rank && error)
        memcpy(shared.message, error->message, sizeof shared.message);
    if (culprit == group->rank && culprit > 0 && status != ORTHIC_INTERRUPTED)
        error_prefix(&shared, status, "rank %d on %s: ", culprit, own_host().text);
    group->mpi->broadcast(group->link, &shared, sizeof shared, culprit);
    if (error)
        *error = shared;
    return shared.status;
}

orthic_status ranks_settle(rank_group *group, orthic_status status, orthic_error *error) {
    return status != ORTHIC_OK && group->has_shared_failure ? status
                                                            : ranks_agree(group, status, error);
}

void ranks_all_reduce(const rank_group *group, double *values, int64_t count) {
    if (group->mpi)
        group->mpi->all_reduce_sum(group->link, values, (int)count);
}

void ranks_broadcast(const rank_group *group, void *data, int64_t bytes) {
    if (group->mpi)
        group->mpi->broadcast(group->link, data, (int)bytes, 0);
}

void ranks_send_receive(const rank_group *group, int from, int to, void *data, int64_t bytes) {
    enum { MAX_MESSAGE_BYTES = 1 << 30 };
    for (int64_t done = 0; done < bytes; done += MAX_MESSAGE_BYTES) {
        const int part = (int)min_i64(MAX_MESSAGE_BYTES, bytes - done);
        if (group->rank == from)
            group->mpi->send(group->link, 0, (char *)data + done, part, to);
        else
            group->mpi->receive(group->link, 0, (char *)data + done, part, from);
        group->mpi->wait(group->link, 0, 1);
    }
}

int64_t micro_batch_count(const rank_group *ranks, int64_t total, int64_t most) {
    return ceil_div(ceil_div(total, ranks->count), most);
}

rank_part micro_batch_at(const rank_group *ranks, int64_t total, int64_t most,
                         int64_t micro_batch) {
    const rank_part own = part_of(total, ranks->rank, ranks->count);
    const int64_t done =
        (micro_batch - micro_batch_count(ranks, total, most) + ceil_div(own.count, most)) * most;
    return (rank_part){own.first + done, done < 0 ? 0 : min_i64(most, own.count - done)};
}
