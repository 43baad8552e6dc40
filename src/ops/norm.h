/* LayerNorm and RMSNorm over all threads. */
#pragma once

#include "ops/row_view.h"

typedef struct {
    norm_rows all; /* with a dy it is the gradient, which here overwrites dweight and dbias */
    const row_view *views[NORM_MATRICES]; /* each NULL, or in place of all.at[] */
    void *partial_sums;                   /* with a dweight: room for norm_partial_bytes */
} norm_problem;

/* The dtype of the weights and the statistics. */
static inline orthic_dtype norm_sums_dtype(orthic_dtype dtype) {
    return dtype == ORTHIC_FLOAT64 ? ORTHIC_FLOAT64 : ORTHIC_FLOAT32;
}

int64_t norm_partial_bytes(int64_t rows, int64_t width, orthic_dtype sums);

/* The scratch that each worker needs, for views whose rows are not dense. */
int64_t norm_worker_bytes(const norm_problem *problem);

/* There is at least one row and one column. */
void norm_run(orthic_context *context, const norm_problem *problem);
