/* Emulated MXFP8: each MX_BLOCK values along a product's sum are e4m3 codes times one power of two.
 * The last block may be shorter. */
#pragma once

#include "matmul/problem.h"

/* The product with its operands rounded, into rooms of m k and of k n bfloat16 numbers. Both are
 * float32, with contiguous rows or columns. */
matmul_problem in_mxfp8(orthic_context *context, matmul_problem problem, void *a_room,
                        void *b_room);
