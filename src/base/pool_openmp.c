#include "base/pool.h"

#include <omp.h>
#include <pthread.h>

/* GCC's runtime would wait in a forked child for threads that are not there, so they end first. */
static void end_threads(void) { omp_pause_resource_all(omp_pause_soft); }
__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(end_threads, NULL, NULL);
}

orthic_status pool_create(int threads, thread_pool **pool, orthic_error *error) {
    (void)threads, (void)error;
    *pool = NULL; /* the runtime owns the threads, and shares them with a host such as PyTorch */
    return ORTHIC_OK;
}

void pool_destroy(thread_pool *pool) { (void)pool; }

void pool_run(thread_pool *pool, int threads, void (*body)(void *, int), void *argument) {
    (void)pool;
#pragma omp parallel num_threads(threads)
    body(argument, omp_get_thread_num());
}
