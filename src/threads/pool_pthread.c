#include "threads/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "threads/spin.h"

enum {
    /* Regions follow each other within microseconds, so a thread polls before it sleeps. */
    POLLS_BEFORE_SLEEP = 2200,
    /* Limits the cost if the scheduler keeps moving the caller out of its domain. */
    REGIONS_PER_MIGRATION = 64,
};

typedef struct {
    thread_pool *pool;
    pthread_t handle;
    cpu_mask cpus; /* of its domain; no bits if it is not bound */
} pool_thread;

struct thread_pool {
    fork_join regions;
    _Alignas(CACHE_LINE) _Atomic int sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    pid_t owner; /* a forked child has none of the threads */
    int started; /* counting the caller, which is the first */
    uint64_t runs;
    cpu_mask spare;
    pool_thread *threads;
};

static void await_region(thread_pool *pool, uint64_t seen) {
    for (int polls = 0; polls < POLLS_BEFORE_SLEEP; spin_pause(polls++))
        if (fork_join_has_news(&pool->regions, seen))
            return;
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!fork_join_has_news(&pool->regions, seen))
        pthread_cond_wait(&pool->wake, &pool->mutex);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
}

static void *serve(void *argument) {
    const pool_thread *self = argument;
    thread_pool *pool = self->pool;
    if (self->cpus.bits)
        affinity_bind(self->cpus);
    uint64_t seen = 0;
    do
        await_region(pool, seen);
    while (fork_join_enter(&pool->regions, (int)(self - pool->threads), &seen));
    return NULL;
}

static void open_region(thread_pool *pool, region_body *body, void *argument) {
    fork_join_open(&pool->regions, body, argument);
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->mutex);
}

static thread_pool *lay_out(int threads, arena *memory) {
    thread_pool *pool = arena_take(memory, 1, sizeof *pool);
    fork_join_member *members = arena_take(memory, threads, sizeof *members);
    pool_thread *list = arena_take(memory, threads, sizeof *list);
    if (pool)
        pool->regions.members = members, pool->regions.count = threads, pool->threads = list;
    return pool;
}

static orthic_status choose_cpus(thread_pool *pool, const topology *machine, orthic_error *error) {
    const int threads = pool->regions.count;
    bool has_memory = (pool->spare = cpu_mask_create(machine->mask_size)).bits;
    for (int i = 0; i < threads && has_memory; i++) {
        pool->threads[i].cpus =
            topology_domain_mask(machine, topology_domain_of(machine, i, threads));
        has_memory = pool->threads[i].cpus.bits;
    }
    return has_memory ? ORTHIC_OK : OUT_OF_MEMORY(error, machine->mask_size / 8, "a set of CPUs");
}

orthic_status pool_create(int threads, const topology *machine, thread_pool **pool,
                          orthic_error *error) {
    arena size = {0};
    lay_out(threads, &size);
    void *memory = memory_allocate(size.used);
    *pool = NULL;
    if (!memory)
        return OUT_OF_MEMORY(error, size.used, "the thread pool");
    thread_pool *made = *pool =
        lay_out(threads, &(arena){.base = memset(memory, 0, (size_t)size.used)});
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->wake, NULL);
    made->owner = getpid();
    if (machine)
        TRY(choose_cpus(made, machine, error));
    for (made->started = 1; made->started < threads; made->started++) {
        pool_thread *thread = &made->threads[made->started];
        thread->pool = made;
        const int failure = pthread_create(&thread->handle, NULL, serve, thread);
        if (failure)
            return FAIL(error, ORTHIC_NO_MEMORY, "cannot start %d threads: %s; lower threads",
                        threads, strerror(failure));
    }
    return ORTHIC_OK;
}

void pool_destroy(thread_pool *pool) {
    if (!pool)
        return;
    if (pool->owner == getpid()) {
        open_region(pool, NULL, NULL);
        for (int i = 1; i < pool->started; i++)
            pthread_join(pool->threads[i].handle, NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->mutex);
    }
    for (int i = 0; i < pool->regions.count; i++)
        free(pool->threads[i].cpus.bits);
    free(pool->spare.bits);
    free(pool);
}

void pool_run(thread_pool *pool, int threads, region_body *body, void *argument) {
    (void)threads;
    if (pool->owner != getpid()) {
        body(argument, 0);
        return;
    }
    /* The caller is moved but not bound, since its threads and children would inherit the binding.
     * It tends to stay, because the other domains' cores are busy. */
    if (pool->spare.bits && pool->runs++ % REGIONS_PER_MIGRATION == 0)
        affinity_migrate(pool->threads[0].cpus, pool->spare);
    open_region(pool, body, argument);
    body(argument, 0);
    fork_join_close(&pool->regions);
}
