/* Runs the product's own training step on virtual threads and counting kernels. */
#pragma once

#include "model/config.h"
#include "scaling/counting_kernels.h"

typedef enum { PART_LINEAR, PART_ATTENTION, PART_HEAD, PART_ROWS, PART_OPTIMIZER, PARTS } step_part;

typedef struct {
    double seconds;
    work_counts counts;
} part_cost;

typedef struct {
    part_cost parts[PARTS], whole;
} step_cost;

/* With 1 MiB of second-level cache for each thread. */
orthic_context *modelled_context(int threads, int threads_per_domain);

/* Forward, loss, backward, and the optimizer: Muon for the blocks' matrices, AdamW for the rest. */
step_cost modelled_step(orthic_context *on, const model_config *config, int64_t sequences);
