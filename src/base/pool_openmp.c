#include "base/pool.h"

#include <omp.h>

const char *pool_name(void) { return "OpenMP"; }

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
