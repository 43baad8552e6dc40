/* A context has one single-threaded context per thread, its workers. A task receives its worker,
 * so any operation can run either across all threads or inside a task. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "simd/isa.h"

enum {
    MAX_THREADS = 1024,
    PACK_BYTES = 4 << 20, /* two huge pages per worker, for the matmul engine's packed operands */
};

typedef struct thread_pool thread_pool;

/* The tasks that one worker starts with; others take from it when they run out. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} task_range;

struct orthic_context {
    task_range tasks;
    _Alignas(CACHE_LINE) _Atomic int64_t next_unit; /* in this worker's lane of a matmul */
    _Alignas(CACHE_LINE) isa_id isa;
    unsigned extras; /* as isa_extras gives them */
    int threads;
    /* Of a worker. Those that share a last-level cache are adjacent and have the same. For threads
     * that are not bound, such as OpenMP's, it only makes groups of the right size. */
    int domain;
    int64_t l2_bytes;
    /* A norm prefetches its rows if it touches more than prefetch_bytes, and streams its results if
     * it touches more than stream_bytes. */
    int64_t prefetch_bytes, stream_bytes;
    orthic_context *workers; /* [threads]; a worker is its own only worker */
    thread_pool *pool;
    struct thread_team *team;   /* if this is a team's context, which then runs its regions */
    float *pack;                /* workers only */
    scratch_buffer scratch;     /* belongs to the one operation that runs on this context */
    scratch_buffer plan, items; /* a list of jobs, and what they refer to */
    struct gpu_set *gpus;       /* NULL until a GPU is used */
    void (*release_gpus)(struct gpu_set *gpus);
};

static inline orthic_status context_check(const orthic_context *context, orthic_error *error) {
    if (!context)
        return FAIL(error, ORTHIC_INVALID, "context is NULL; make one with orthic_context_create");
    return ORTHIC_OK;
}

/* OMP_NUM_THREADS, or 0. */
int64_t threads_in_environment(void);

/* Makes the scratch of every worker at least `bytes` long. */
orthic_status context_reserve_workers(orthic_context *context, int64_t bytes, orthic_error *error);
