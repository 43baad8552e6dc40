/* What the operating system says of this process. Linux's sources have portable fallbacks. */
#pragma once

#include <stdint.h>

/* Seconds on a clock that never steps back. */
double system_seconds(void);

/* The second-level cache of one core, or a cautious guess. */
int64_t system_l2_bytes(void);

/* The last cache that one core can use, or a guess. */
int64_t system_l3_bytes(void);

/* Memory installed, and what may still be allocated; both within any limit on the process. */
int64_t system_memory_total(void);
int64_t system_memory_available(void);

/* The most memory that the process has had resident. */
int64_t system_memory_peak(void);
