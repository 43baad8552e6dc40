/* The matmul engine: blocking, packing and threads around the microkernels. */
#pragma once

#include "matmul/problem.h"

/* Runs independent problems in one parallel region. Put those with long sums and small results
 * first: the later ones then even out the threads. The bits do not depend on the threads. */
void matmul_all(orthic_context *context, matmul_problem *problems, int64_t count);

static inline void matmul(orthic_context *context, matmul_problem problem) {
    matmul_all(context, &problem, 1);
}

/* Runs inside a task, with matmul's bits but without a partition. Not for a symmetric result. */
void matmul_alone(orthic_context *worker, matmul_problem *problem);

/* For a parallel region of the caller's, after partition_all: works through one lane, and then
 * helps with the others. Each lane must get such a call. */
void matmul_work(const work_list *list, int lane, orthic_context *worker);

/* The peak rate of all threads in a format other than float64, in operations a second. Float32
 * times multiply-adds on registers, and the others time their microkernel. Takes 20 ms. */
double measure_peak(orthic_context *context, operand_format format);

static inline double measure_fma_peak(orthic_context *context) {
    return measure_peak(context, FORMAT_FLOAT32);
}
