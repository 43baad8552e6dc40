/* Sets of CPUs of any size, and the set that the calling thread may run on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Laid out as the kernel's masks are. Free `bits` with free(). */
typedef struct {
    unsigned long *bits;
    int size; /* CPUs 0 .. size - 1 have a bit */
} cpu_mask;

enum { MASK_WORD_BITS = 8 * sizeof(unsigned long) };

/* An empty set with room for at least `size` CPUs. Its bits are NULL without memory. */
cpu_mask cpu_mask_create(int size);

static inline bool cpu_mask_has(cpu_mask mask, int cpu) {
    return cpu >= 0 && cpu < mask.size &&
           mask.bits[cpu / MASK_WORD_BITS] >> cpu % MASK_WORD_BITS & 1;
}

static inline void cpu_mask_add(cpu_mask mask, int cpu) {
    mask.bits[cpu / MASK_WORD_BITS] |= 1UL << cpu % MASK_WORD_BITS;
}

/* The calling thread's CPUs, or all that are online if the system does not say. The mask is large
 * enough for the kernel. Its bits are NULL without memory. */
cpu_mask affinity_read(void);

/* Keeps the calling thread on those CPUs, where the system allows it. */
void affinity_bind(cpu_mask cpus);

/* Moves the calling thread to one of those CPUs, unless it is on one or may use none. Its affinity
 * is the same afterwards. `spare` has the size of `cpus`, and is overwritten. Does not allocate. */
void affinity_migrate(cpu_mask cpus, cpu_mask spare);
