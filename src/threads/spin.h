/* Busy waiting. */
#pragma once

#include <stdint.h>

/* One round of a wait for another thread, after `polls` earlier ones. A long wait yields the core.
 */
void spin_pause(int64_t polls);
