/* The floating-point operations that a batch really takes. */
#pragma once

#include "model/batch.h"
#include "model/parameters.h"

typedef struct {
    double blocks, head; /* their weights' products */
    double adapters, attention;
} operation_counts;

static inline double operations_total(operation_counts counts) {
    return counts.blocks + counts.head + counts.adapters + counts.attention;
}

/* Adds the operations of the forward pass, and with `trains` of the backward pass too. A prefix
 * that is handed on counts in its first micro-batch. */
void operations_add(const model_config *config, const parameter_table *parameters,
                    const token_batch *batch, bool trains, operation_counts *sum);
