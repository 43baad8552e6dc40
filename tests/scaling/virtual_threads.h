/* Takes the place of the pool and of spin_pause. Threads are coroutines with clocks of their own,
 * and the earliest always runs, so they claim work and wait for each other as real ones would. */
#pragma once

/* The calling thread is busy for so long. */
void virtual_spend(double seconds);

/* The calling thread's clock. */
double virtual_now(void);

/* The calling thread's number. Outside of a parallel region it is 0. */
int virtual_thread(void);

/* What it costs to open and to close a parallel region of several threads. */
static inline double region_seconds(int threads) { return 1e-6 + 1e-7 * threads; }
