#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

/* Regions follow each other within microseconds, so a thread polls for a while before it sleeps. */
enum { POLLS_BEFORE_YIELD = 4000, POLLS_BEFORE_SLEEP = 6000 };

struct thread_pool {
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    _Atomic uint64_t round; /* rises once per region; a NULL body ends the threads */
    _Atomic int running, next_index;
    void (*body)(void *, int);
    void *argument;
    pid_t owner; /* a forked child has none of the threads */
    int started;
    pthread_t threads[];
};

const char *pool_name(void) { return "pthreads"; }

static void await_round(thread_pool *pool, uint64_t round) {
    for (int poll = 0; poll < POLLS_BEFORE_SLEEP; poll++) {
        if (atomic_load(&pool->round) == round)
            return;
        if (poll >= POLLS_BEFORE_YIELD)
            sched_yield();
    }
    pthread_mutex_lock(&pool->mutex);
    while (atomic_load(&pool->round) != round)
        pthread_cond_wait(&pool->wake, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
}

static void *serve(void *argument) {
    thread_pool *pool = argument;
    int index = atomic_fetch_add(&pool->next_index, 1) + 1;
    for (uint64_t round = 1;; round++) {
        await_round(pool, round);
        if (!pool->body)
            return NULL;
        pool->body(pool->argument, index);
        atomic_fetch_sub(&pool->running, 1);
    }
}

static void begin_round(thread_pool *pool, void (*body)(void *, int), void *argument) {
    pool->body = body;
    pool->argument = argument;
    atomic_store(&pool->running, pool->started);
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->round, 1);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->mutex);
}

orthic_status pool_create(int threads, thread_pool **pool, orthic_error *error) {
    size_t bytes = sizeof(thread_pool) + (size_t)threads * sizeof(pthread_t);
    thread_pool *made = *pool = calloc(1, bytes);
    if (!made)
        return OUT_OF_MEMORY(error, (int64_t)bytes, "the thread pool");
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->wake, NULL);
    made->owner = getpid();
    for (; made->started < threads - 1; made->started++) {
        int failure = pthread_create(&made->threads[made->started], NULL, serve, made);
        if (failure)
            return FAIL(error, ORTHIC_NO_MEMORY, "cannot start %d threads: %s; lower threads",
                        threads, strerror(failure));
    }
    return ORTHIC_OK;
}

void pool_destroy(thread_pool *pool) {
    if (pool && pool->owner == getpid()) {
        begin_round(pool, NULL, NULL);
        for (int i = 0; i < pool->started; i++)
            pthread_join(pool->threads[i], NULL);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->mutex);
    }
    free(pool);
}

void pool_run(thread_pool *pool, int threads, void (*body)(void *, int), void *argument) {
    (void)threads;
    if (pool->owner != getpid()) {
        body(argument, 0);
        return;
    }
    begin_round(pool, body, argument);
    body(argument, 0);
    for (int64_t poll = 0; atomic_load(&pool->running) > 0; poll++)
        if (poll >= POLLS_BEFORE_YIELD)
            sched_yield();
}
