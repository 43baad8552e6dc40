#include "threads/affinity.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"

enum { FIRST_SIZE = 1024, MAX_SIZE = 1 << 20 };

cpu_mask cpu_mask_create(int size) {
    const int words = (int)ceil_div(size, MASK_WORD_BITS);
    return (cpu_mask){.bits = calloc((size_t)words, sizeof(unsigned long)),
                      .size = words * MASK_WORD_BITS};
}

static cpu_mask online_cpus(void) {
    const int count = (int)max_i64(1, sysconf(_SC_NPROCESSORS_ONLN));
    const cpu_mask mask = cpu_mask_create(count);
    for (int cpu = 0; mask.bits && cpu < count; cpu++)
        cpu_mask_add(mask, cpu);
    return mask;
}

#ifdef __linux__
static bool read_into(cpu_mask mask) {
    return sched_getaffinity(0, (size_t)mask.size / 8, (cpu_set_t *)mask.bits) == 0;
}

/* The kernel refuses a mask that is smaller than its own. */
cpu_mask affinity_read(void) {
    bool is_too_small = true;
    for (int size = FIRST_SIZE; is_too_small && size <= MAX_SIZE; size *= 2) {
        const cpu_mask mask = cpu_mask_create(size);
        if (!mask.bits || read_into(mask))
            return mask;
        is_too_small = errno == EINVAL;
        free(mask.bits);
    }
    return online_cpus();
}

void affinity_bind(cpu_mask cpus) {
    sched_setaffinity(0, (size_t)cpus.size / 8, (const cpu_set_t *)cpus.bits);
}

void affinity_migrate(cpu_mask cpus, cpu_mask spare) {
    if (cpu_mask_has(cpus, sched_getcpu()) || !read_into(spare))
        return;
    for (int word = 0; word < cpus.size / MASK_WORD_BITS; word++)
        if (cpus.bits[word] & spare.bits[word]) {
            affinity_bind(cpus);
            affinity_bind(spare);
            return;
        }
}
#else
cpu_mask affinity_read(void) { return online_cpus(); }
void affinity_bind(cpu_mask cpus) { (void)cpus; }
void affinity_migrate(cpu_mask cpus, cpu_mask spare) { (void)cpus, (void)spare; }
#endif
