#include "threads/pool.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

/* GCC's runtime would wait in a forked child for threads that are not there, so they end first.
 * The one that PyTorch 2.5 brings has no function for that, and there the child keeps to one. */
static int (*pause_threads)(omp_pause_resource_t);
static bool has_lost_threads;

static void end_threads(void) { pause_threads(omp_pause_soft); }
static void note_lost_threads(void) { has_lost_threads = true; }

__attribute__((constructor)) static void prepare_for_forks(void) {
    *(void **)&pause_threads = dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
    if (pause_threads)
        pthread_atfork(end_threads, NULL, NULL);
    else
        pthread_atfork(NULL, NULL, note_lost_threads);
}

orthic_status pool_create(int threads, const topology *machine, thread_pool **pool,
                          orthic_error *error) {
    (void)threads, (void)machine, (void)error;
    *pool = NULL; /* the runtime owns the threads, and shares them with a host such as PyTorch */
    return ORTHIC_OK;
}

void pool_destroy(thread_pool *pool) { (void)pool; }

void pool_run(thread_pool *pool, int threads, region_body *body, void *argument) {
    (void)pool;
    if (has_lost_threads) {
        body(argument, 0);
        return;
    }
#pragma omp parallel num_threads(threads)
    body(argument, omp_get_thread_num());
}
