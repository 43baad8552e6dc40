#include "threads/spin.h"

#include <sched.h>

enum { POLLS_BEFORE_YIELD = 200 };

void spin_pause(int64_t polls) {
    if (polls >= POLLS_BEFORE_YIELD)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}
