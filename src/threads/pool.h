/* The threads behind parallel_for: OpenMP's (pool_openmp.c) or our own (pool_pthread.c). */
#pragma once

#include "threads/context.h"
#include "threads/fork_join.h"
#include "threads/topology.h"

/* Our own pool binds each thread to its domain of `machine`, unless that is NULL. OpenMP's threads
 * belong to the host, and are never bound. Destroy the pool after a failure too. */
orthic_status pool_create(int threads, const topology *machine, thread_pool **pool,
                          orthic_error *error);
void pool_destroy(thread_pool *pool);

/* Calls body(argument, i) for i = 0 on the caller and for up to threads - 1 further values of i on
 * other threads, and waits for them. A runtime may grant fewer threads than asked. */
void pool_run(thread_pool *pool, int threads, region_body *body, void *argument);
