/* The arenas of a simulated step are hardly touched, but larger than a small machine would grant.
 * So they get addresses without memory behind them. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/memory.h"

enum { LEAST_MAPPED_BYTES = 2 << 20 };

static struct {
    void *start;
    size_t bytes;
} mappings[256];

// NOLINTBEGIN(misc-use-internal-linkage,readability-redundant-parentheses): for the linker
__typeof__(memory_allocate) __real_memory_allocate, __wrap_memory_allocate;
__typeof__(free) __real_free, __wrap_free;

void *__wrap_memory_allocate(int64_t bytes) {
    for (int i = 0; bytes >= LEAST_MAPPED_BYTES && i < COUNT_OF(mappings); i++)
        if (!mappings[i].start) {
            void *start = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            mappings[i].bytes = (size_t)bytes;
            return mappings[i].start = start == MAP_FAILED ? NULL : start;
        }
    return __real_memory_allocate(bytes);
}

void __wrap_free(void *memory) {
    for (int i = 0; memory && i < COUNT_OF(mappings); i++)
        if (mappings[i].start == memory) {
            munmap(memory, mappings[i].bytes);
            mappings[i].start = NULL;
            return;
        }
    __real_free(memory);
}
// NOLINTEND(misc-use-internal-linkage,readability-redundant-parentheses)
