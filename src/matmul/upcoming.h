/* What a thread fetches into its second cache while it multiplies. */
#pragma once

#include "matmul/blocking.h"

/* The rows of A that one call of the microkernel takes. */
int64_t rows_at_once(const work_tile *tile);

/* The rows of A after the call that starts at `row`: at this depth, or the first at the next. */
upcoming_block upcoming_a(const work_tile *tile, int64_t row, int64_t most_rows, int64_t start);

/* The block of B that the thread will probably read or pack next: at the next depth, or else the
 * first of the next strip. */
upcoming_block upcoming_b(const work_tile *tile, int64_t start);

/* Takes this call's share off the front of the block. */
upcoming_block upcoming_share(upcoming_block *block, int64_t calls_left);
