/* makecontext starts a coroutine. Switches use _longjmp, which unlike swapcontext makes no system
 * call; its fortified form would refuse to change stacks. */
#undef _FORTIFY_SOURCE
#include "scaling/virtual_threads.h"

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include "threads/pool.h"
#include "threads/spin.h"
#include "threads/team.h"

enum { MOST_THREADS = 128, STACK_BYTES = 256 << 10 };

/* A poll takes this long, plus a part of the wait so far. That keeps long waits cheap to simulate,
 * and can only lengthen them. */
#define POLL_SECONDS 1e-7
#define POLL_BACKOFF (1.0 / 32)

typedef struct {
    ucontext_t start;
    jmp_buf resume;
    bool has_started;
    double waited;
} coroutine;

static coroutine coroutines[MOST_THREADS];
static _Alignas(CACHE_LINE) char stacks[MOST_THREADS][STACK_BYTES];
static double clocks[MOST_THREADS]; /* infinite for a thread that has ended */
/* A tournament tree: node i has the earlier thread of nodes 2 i and 2 i + 1. */
static int earliest[2 * MOST_THREADS];
static int running;

static struct {
    region_body *body; /* NULL outside of a region */
    void *argument;
    jmp_buf caller;
    double end;
} region;

double virtual_now(void) { return clocks[running]; }
int virtual_thread(void) { return running; }

static void set_clock(int thread, double clock) {
    clocks[thread] = clock;
    earliest[MOST_THREADS + thread] = thread;
    for (size_t node = (size_t)(MOST_THREADS + thread) / 2; node > 0; node /= 2) {
        const int left = earliest[2 * node], right = earliest[2 * node + 1];
        earliest[node] = clocks[right] < clocks[left] ? right : left;
    }
}

static void switch_to_earliest(void) {
    coroutine *next = &coroutines[running = earliest[1]];
    if (isinf(clocks[running]))
        _longjmp(region.caller, 1);
    if (next->has_started)
        _longjmp(next->resume, 1);
    next->has_started = true;
    setcontext(&next->start);
}

static void advance(double seconds) {
    if (!region.body) {
        clocks[0] += seconds;
        return;
    }
    set_clock(running, clocks[running] + seconds);
    if (earliest[1] != running && _setjmp(coroutines[running].resume) == 0)
        switch_to_earliest();
}

void virtual_spend(double seconds) {
    coroutines[running].waited = 0;
    advance(seconds);
}

void spin_pause(int64_t polls) {
    (void)polls;
    const double seconds = POLL_SECONDS + POLL_BACKOFF * coroutines[running].waited;
    coroutines[running].waited += seconds;
    advance(seconds);
}

static void run_thread(void) {
    region.body(region.argument, running);
    region.end = fmax(region.end, clocks[running]);
    set_clock(running, INFINITY);
    switch_to_earliest();
}

orthic_status pool_create(int threads, const topology *machine, thread_pool **pool,
                          orthic_error *error) {
    (void)machine;
    *pool = NULL;
    return threads <= MOST_THREADS ? ORTHIC_OK : FAIL(error, ORTHIC_INVALID, "too many threads");
}

void pool_destroy(thread_pool *pool) { (void)pool; }

static void prepare_thread(coroutine *thread) {
    thread->waited = 0, thread->has_started = false;
    getcontext(&thread->start);
    thread->start.uc_stack =
        (stack_t){.ss_sp = stacks[thread - coroutines], .ss_size = STACK_BYTES};
    makecontext(&thread->start, run_thread, 0);
}

void pool_run(thread_pool *pool, int threads, region_body *body, void *argument) {
    (void)pool;
    region.end = virtual_now() + region_seconds(threads);
    region.body = body, region.argument = argument;
    for (int i = 0; i < MOST_THREADS; i++) {
        if (i < threads)
            prepare_thread(&coroutines[i]);
        set_clock(i, i < threads ? region.end : INFINITY);
    }
    if (_setjmp(region.caller) == 0)
        switch_to_earliest();
    running = 0, clocks[0] = region.end, region.body = NULL;
}

// NOLINTBEGIN(misc-use-internal-linkage,readability-redundant-parentheses): for the linker
__typeof__(team_run_region) __real_team_run_region, __wrap_team_run_region;

void __wrap_team_run_region(thread_team *team, region_body *body, void *argument) {
    virtual_spend(region_seconds(team->size));
    __real_team_run_region(team, body, argument);
}
// NOLINTEND(misc-use-internal-linkage,readability-redundant-parentheses)
