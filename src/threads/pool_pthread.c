/* A region ends when its work does, without the threads that have not joined it yet. So a thread
 * that has lost its core between regions delays nobody, as it would at a barrier. */
#include "threads/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "threads/spin.h"

/* Regions follow each other within microseconds, so a thread polls for a while before it sleeps. */
enum { POLLS_BEFORE_SLEEP = 2200 };

/* The parts of `state`: the threads inside, whether more may join, and the regions so far. */
enum { INSIDE = 0xffff, OPEN = 1 << 16, ROUND = 1 << 17 };

struct thread_pool {
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    _Atomic uint64_t state;
    _Atomic int sleepers, next_index;
    void (*body)(void *, int); /* NULL ends the threads */
    void *argument;
    pid_t owner; /* a forked child has none of the threads */
    int started;
    pthread_t threads[];
};

static void await_round_after(thread_pool *pool, uint64_t round) {
    for (int polls = 0; polls < POLLS_BEFORE_SLEEP; spin_pause(polls++))
        if (atomic_load(&pool->state) / ROUND != round)
            return;
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->state) / ROUND == round)
        pthread_cond_wait(&pool->wake, &pool->mutex);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
}

static void *serve(void *argument) {
    thread_pool *pool = argument;
    const int index = atomic_fetch_add(&pool->next_index, 1) + 1;
    for (uint64_t found = 0;;) {
        await_round_after(pool, found / ROUND);
        found = atomic_fetch_add(&pool->state, 1);
        if (found & OPEN && !pool->body)
            return NULL;
        if (found & OPEN)
            pool->body(pool->argument, index);
        atomic_fetch_sub(&pool->state, 1);
    }
}

static void begin_round(thread_pool *pool, void (*body)(void *, int), void *argument) {
    pool->body = body;
    pool->argument = argument;
    atomic_fetch_add(&pool->state, ROUND + OPEN);
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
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
    atomic_fetch_sub(&pool->state, OPEN);
    for (int64_t polls = 0; atomic_load(&pool->state) & INSIDE; polls++)
        spin_pause(polls);
}
