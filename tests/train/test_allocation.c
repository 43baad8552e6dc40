/* Where the linker can, it routes the libraries' allocations through these counters. */
#include <stdio.h>

#include "support/runs.h"

static _Atomic int64_t allocations;
static int64_t seen[11];

#ifdef COUNTS_ALLOCATIONS
#define COUNTED(type, name, parameters, arguments) \
    type __real_##name parameters;                 \
    type __wrap_##name parameters;                 \
    type __wrap_##name parameters {                \
        allocations++;                             \
        return __real_##name arguments;            \
    }
// NOLINTBEGIN(misc-use-internal-linkage): the linker looks for these
COUNTED(void *, malloc, (size_t bytes), (bytes))
COUNTED(void *, calloc, (size_t count, size_t bytes), (count, bytes))
COUNTED(void *, realloc, (void *old, size_t bytes), (old, bytes))
COUNTED(int, posix_memalign, (void **made, size_t alignment, size_t bytes),
        (made, alignment, bytes))
// NOLINTEND(misc-use-internal-linkage)
#endif

static void note(int64_t step) { seen[step] = allocations; }

TEST(a_step_allocates_nothing) {
#ifndef COUNTS_ALLOCATIONS
    puts("skipped: this linker has no --wrap");
    skip();
#endif
    static const char *const runs[] = {"optimizer=normuon warmdown_ratio=0 log_every=1",
                                       "optimizer=dion mixed_precision=true warmdown_ratio=0",
                                       "n_expert=5 n_active_expert=2 warmdown_ratio=0 log_every=1",
                                       "optimizer=dion2 device_batch_size=3 warmdown_ratio=0"};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        enter_folder_with_text();
        report.on_progress = note;
        assert_ok(train("run", runs[i]));
        assert_true(seen[1] > 0 && seen[10] == seen[1]);
    }
}
