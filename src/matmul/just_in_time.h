/* Products with a quantized B that has no packed copy. Expanding and rounding it costs as much as
 * a hundred rows do, so all threads pack it once, into room that stays in the last-level cache. */
#pragma once

#include "matmul/problem.h"

enum { JUST_IN_TIME_BYTES = 8 << 20 };

/* Gives the same bits as matmul. `room` is NULL, or has JUST_IN_TIME_BYTES. Any other problem goes
 * to matmul as it is. */
void matmul_just_in_time(orthic_context *context, matmul_problem problem, void *room);
