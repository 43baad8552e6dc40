/* The engine's one blocking loop. For each block of the sum, a thread gets the block of B, which
 * stays in its second cache, and runs rows of A past it. */
#pragma once

#include "matmul/kept_a.h"
#include "matmul/shared_blocks.h"

/* What a thread carries from one work tile to the next. Start from {worker}, and with a team if any
 * problem shares blocks. */
typedef struct {
    orthic_context *worker;
    block_key own; /* the block in its own buffer */
    kept_a kept;   /* or what else that holds */
    shared_hold shared;
} tile_runner;

void work_tile_run(tile_runner *runner, const work_tile *tile);
