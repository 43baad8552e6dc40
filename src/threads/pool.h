/* The threads behind parallel_for: OpenMP's (pool_openmp.c) or our own (pool_pthread.c). */
#pragma once

#include "threads/context.h"

orthic_status pool_create(int threads, thread_pool **pool, orthic_error *error);
void pool_destroy(thread_pool *pool);

/* Calls body(argument, i) for i = 0 on the caller and for up to threads - 1 further values of i on
 * other threads, and waits for them. A runtime may grant fewer threads than asked. */
void pool_run(thread_pool *pool, int threads, void (*body)(void *, int), void *argument);
