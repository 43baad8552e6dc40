/* A tensor seen as a matrix: some adjacent axes make its columns, and all others its rows. */
#pragma once

#include "base/tensor.h"
#include "kernels/kernels.h"

/* At least one axis. Those that step evenly into each other are joined. */
typedef struct {
    int rank;
    int64_t shape[ORTHIC_MAX_RANK], strides[ORTHIC_MAX_RANK];
} joined_axes;

typedef struct {
    char *data;
    orthic_dtype dtype;
    joined_axes rows, columns;
} row_view;

/* The tensor has elements, and `count` axes from `axis` on make the columns. */
void row_view_of(const orthic_tensor *tensor, int axis, int count, row_view *view);

static inline bool row_view_has_dense_rows(const row_view *view) {
    return view->columns.rank == 1 && view->columns.strides[0] == 1;
}

/* How many rows from `row` on are evenly spaced. The functions below stay within those. */
int64_t row_view_run(const row_view *view, int64_t row);

strided_rows row_view_at(const row_view *view, int64_t row);

/* Copies `count` rows to a dense array of the same dtype, or if `stores`, from it. */
void row_view_copy(const kernel_table *kernels, const row_view *view, int64_t row, int64_t count,
                   void *dense, bool stores);
