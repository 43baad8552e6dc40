/* The peak is measured on a simulated processor. Its clock advances only with the multiply-adds
 * that the kernels really do, so the right result is known exactly and no real time matters. */
#include <stdatomic.h>

#include "matmul/matmul.h"

#define THREAD_RATE 1e8 /* multiply-adds a second */

static _Atomic int64_t multiply_adds;
static int clock_readings, threads;
static const kernel_table *real_kernels;
static const microkernel *real_microkernel;

/* The first trial loses a millisecond, as if its thread had been descheduled. The jump after many
 * readings ends a measurement whose kernels do nothing. */
static double simulated_seconds(void) {
    const double lost = ++clock_readings > 1000 ? 1 : clock_readings > 2 ? 1e-3 : 0;
    return 1000 + lost + (double)multiply_adds / (THREAD_RATE * threads);
}

/* With a factor of 1, each multiply-add raises the loop's result by 1. A few rounds stand for all,
 * which keeps the test short under emulation. */
static double counted_fma_loop(int64_t rounds, float *sink) {
    enum { SAMPLE = 10 };
    float before = 1;
    *sink = 1;
    real_kernels->fma_loop(0, &before);
    const double reported = real_kernels->fma_loop(SAMPLE, sink);
    multiply_adds += (int64_t)(*sink - before) * rounds / SAMPLE;
    return reported * (double)rounds / SAMPLE;
}

static void counted_run(const block_product *p) {
    const int64_t terms_per_step = MAX_A_STEPS / packed_steps(real_microkernel, MAX_A_STEPS);
    if (atomic_fetch_add(&multiply_adds, p->m * p->n * p->k * terms_per_step) == 0)
        real_microkernel->run(p); /* once is enough to show that it accepts the operands */
}

static kernel_table counted_kernels;
static microkernel counted_microkernel;

#define system_seconds simulated_seconds
#define kernels_of(worker) ((void)(worker), &counted_kernels)
#define microkernel_of(context, format) ((void)(format), &counted_microkernel)
#include "matmul/peak.c" // NOLINT(bugprone-suspicious-include): on the simulated processor
#undef kernels_of
#undef microkernel_of

#include "support/harness.h"

KERNEL_TEST(the_peak_is_two_operations_for_each_multiply_add_of_all_threads_in_a_second) {
    real_kernels = kernels_of(context), threads = context->threads;
    counted_kernels = *real_kernels, counted_kernels.fma_loop = counted_fma_loop;
    for (operand_format format = FORMAT_FLOAT32; format <= FORMAT_INT8; format++) {
        real_microkernel = microkernel_of(context, format);
        counted_microkernel = *real_microkernel, counted_microkernel.run = counted_run;
        multiply_adds = clock_readings = 0;
        assert_near(measure_peak(context, format) / (2 * THREAD_RATE * threads), 1, 1e-6);
    }
}
