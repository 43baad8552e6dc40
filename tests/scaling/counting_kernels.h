/* Takes the place of the kernels' tables. These touch no memory: they count their work, and charge
 * its time to the calling virtual thread. The microkernel has the sizes of AVX-512's for float32.
 */
#pragma once

/* A core's rate, and the costs of an element in multiply-adds. docs/benchmarks.md states them. */
#define MULTIPLY_ADDS_PER_SECOND 40e9
enum {
    PACKED_COST = 20,   /* packed or transposed: 8 GB/s */
    STREAMED_COST = 16, /* read or written by a pass over rows: 10 GB/s */
    OPERAND_COST = 4,   /* brought to the core for a call of the microkernel: 40 GB/s */
};

typedef struct {
    double multiply_adds;
    double packed_bytes; /* of both operands */
    double packed_b_bytes;
} work_counts;

/* Where the kernels count. While it is NULL, memset and memcpy are not charged. */
extern work_counts *current_counts;
