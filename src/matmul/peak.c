#include <math.h>
#include <string.h>

#include "base/system.h"
#include "matmul/buffers.h"
#include "matmul/matmul.h"
#include "threads/parallel.h"

enum { TASKS_PER_THREAD = 16, ROUNDS_PER_TASK = 20000, TILES_PER_TASK = 64, TILE_STEPS = 128 };

typedef struct {
    const microkernel *kernel; /* NULL for multiply-adds on registers */
    double operations;         /* of a task */
} peak_job;

/* One tile again and again, so that its operands stay in cache. */
static double repeat_tile(const microkernel *kernel, pack_buffers *buffers) {
    memset(buffers->a, 0, (size_t)kernel->mr * PACKED_A_STRIDE * sizeof(float));
    memset(buffers->own_b, 0, (size_t)kernel->nr * TILE_STEPS * sizeof(float));
    const block_product product = {.m = kernel->mr,
                                   .n = kernel->nr * TILES_PER_TASK,
                                   .k = TILE_STEPS,
                                   .a = buffers->a,
                                   .b = buffers->own_b,
                                   .c = buffers->staged_c,
                                   .epilogue = overwrite()};
    kernel->run(&product);
    return 2 * (double)(product.m * product.n * TILE_STEPS) *
           (kernel->format == FORMAT_INT8 ? 4 : 2);
}

static void run_task(void *argument, int64_t task, orthic_context *worker) {
    peak_job *job = argument;
    float sink = 0.5f;
    const double operations = job->kernel ? repeat_tile(job->kernel, buffers_of(worker))
                                          : kernels_of(worker)->fma_loop(ROUNDS_PER_TASK, &sink);
    if (task == 0)
        job->operations = operations;
}

double measure_peak(orthic_context *context, operand_format format) {
    const microkernel *kernel = microkernel_of(context, format);
    peak_job job = {.kernel = kernel->format == FORMAT_FLOAT32 ? NULL : kernel};
    const int64_t tasks = (int64_t)TASKS_PER_THREAD * context->threads;
    double best = 0, deadline = system_seconds() + 0.02;
    for (int trial = 0; trial < 3 || system_seconds() < deadline; trial++) {
        double start = system_seconds();
        parallel_for(context, tasks, run_task, &job);
        best = fmax(best, job.operations * (double)tasks / (system_seconds() - start));
    }
    return best;
}
