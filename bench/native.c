/* What native.py compiles: a timing loop without Python in it, and a copy on all threads. */
#include <omp.h>
#include <stdint.h>
#include <string.h>

/* Any function of up to nine pointers and integers that returns 0 for success. */
typedef int function(void *, void *, void *, void *, void *, void *, void *, void *, void *);

// NOLINTBEGIN(misc-use-internal-linkage): ctypes looks for these
double seconds_per_call(function *call, void *const *arguments, double least_seconds);
int copy_on_threads(char *to, const char *from, int64_t bytes, int64_t threads);
// NOLINTEND(misc-use-internal-linkage)

/* Negative if a call fails. */
double seconds_per_call(function *call, void *const *arguments, double least_seconds) {
    void *const *a = arguments;
    const double start = omp_get_wtime();
    for (int64_t calls = 0, batch = 1;; batch += 1 + batch / 4) {
        for (int64_t i = 0; i < batch; i++, calls++)
            if (call(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]) != 0)
                return -1;
        const double spent = omp_get_wtime() - start;
        if (spent >= least_seconds)
            return spent / (double)calls;
    }
}

int copy_on_threads(char *to, const char *from, int64_t bytes, int64_t threads) {
    if (threads == 1) {
        memcpy(to, from, (size_t)bytes);
        return 0;
    }
#pragma omp parallel for num_threads((int)threads)
    for (int64_t i = 0; i < threads; i++) {
        const int64_t first = bytes * i / threads, end = bytes * (i + 1) / threads;
        memcpy(to + first, from + first, (size_t)(end - first));
    }
    return 0;
}
