#include <math.h>

#include "base/system.h"
#include "matmul/matmul.h"
#include "threads/parallel.h"

enum { TASKS_PER_THREAD = 16, ROUNDS_PER_TASK = 20000 };

static void spin(void *argument, int64_t task, orthic_context *worker) {
    float sink = 0.5f;
    double operations = kernels_of(worker)->fma_loop(ROUNDS_PER_TASK, &sink);
    if (task == 0)
        *(double *)argument = operations;
}

double measure_fma_peak(orthic_context *context) {
    const int64_t tasks = (int64_t)TASKS_PER_THREAD * context->threads;
    double best = 0, per_task = 0, deadline = system_seconds() + 0.02;
    for (int trial = 0; trial < 3 || system_seconds() < deadline; trial++) {
        double start = system_seconds();
        parallel_for(context, tasks, spin, &per_task);
        best = fmax(best, per_task * (double)tasks / (system_seconds() - start));
    }
    return best;
}
