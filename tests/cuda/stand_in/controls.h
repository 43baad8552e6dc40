/* A stand-in for NVIDIA's driver and cuBLAS in one library, with two GPUs in host memory.
 *
 * It is as strict as their manuals allow. Device addresses fault on the host. Work runs, and reads
 * its host arrays, only when its stream is waited for. What the manuals forbid or leave open is
 * refused, and printed. */
#pragma once

#include <stdbool.h>

typedef struct {
    int calls_to_failure; /* 0, or the number of the call that is to fail */
    bool miscomputes, refuses_groups, is_capturing, is_eager;
    int violations, single_products, batched_products, grouped_products, waits;
    int allocations, pools, events, handles, retained_contexts,
        current_contexts; /* that are alive */
} stand_in_controls;
