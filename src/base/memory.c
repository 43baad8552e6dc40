#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.h"

void *memory_allocate(int64_t bytes) {
    if (bytes < 0 || bytes > INT64_MAX / 2)
        return NULL;
    bool huge = bytes >= HUGE_PAGE / 2;
    size_t alignment = huge ? HUGE_PAGE : CACHE_LINE;
    size_t rounded = (size_t)round_up(max_i64(bytes, 1), (int64_t)alignment);
    void *memory;
    if (posix_memalign(&memory, alignment, rounded) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (huge)
        madvise(memory, rounded, MADV_HUGEPAGE);
#endif
    return memory;
}

void memory_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void memory_discard(void *start, int64_t bytes) {
    const int64_t page = sysconf(_SC_PAGESIZE),
                  skipped = (int64_t)(-(uintptr_t)start % (uintptr_t)page);
    if (bytes - skipped >= page)
        madvise((char *)start + skipped, (size_t)((bytes - skipped) / page * page), MADV_DONTNEED);
}

void memory_failure(orthic_error *error, int64_t bytes, const char *purpose) {
    error_set(error, ORTHIC_NO_MEMORY, "out of memory: cannot allocate %s for %s",
              bytes_text(bytes).text, purpose);
}

orthic_status scratch_reserve(scratch_buffer *buffer, int64_t bytes, orthic_error *error) {
    if (bytes <= buffer->bytes)
        return ORTHIC_OK;
    void *larger = memory_allocate(bytes);
    if (!larger)
        return OUT_OF_MEMORY(error, bytes, "scratch space");
    free(buffer->data);
    *buffer = (scratch_buffer){.data = larger, .bytes = bytes};
    return ORTHIC_OK;
}
