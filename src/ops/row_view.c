#include "ops/row_view.h"

#include <string.h>

static void append_axis(joined_axes *axes, int64_t size, int64_t stride) {
    const int last = axes->rank - 1;
    if (size == 1)
        return;
    if (axes->shape[last] == 1 || axes->strides[last] == size * stride)
        axes->shape[last] *= size, axes->strides[last] = stride;
    else
        axes->shape[last + 1] = size, axes->strides[last + 1] = stride, axes->rank++;
}

void row_view_of(const orthic_tensor *tensor, int axis, int count, row_view *view) {
    view->data = tensor->data, view->dtype = tensor->dtype;
    view->rows.rank = view->columns.rank = 1;
    view->rows.shape[0] = view->columns.shape[0] = 1;
    view->rows.strides[0] = view->columns.strides[0] = 1;
    for (int i = 0; i < tensor->rank; i++)
        append_axis(i >= axis && i < axis + count ? &view->columns : &view->rows, tensor->shape[i],
                    tensor->strides[i]);
}

static int64_t offset_of(const joined_axes *axes, int64_t index) {
    int64_t offset = 0;
    for (int axis = axes->rank - 1; axis > 0; index /= axes->shape[axis--])
        offset += index % axes->shape[axis] * axes->strides[axis];
    return offset + index * axes->strides[0];
}

int64_t row_view_run(const row_view *view, int64_t row) {
    const int64_t size = view->rows.shape[view->rows.rank - 1];
    return size - (row < size ? row : row % size);
}

strided_rows row_view_at(const row_view *view, int64_t row) {
    return (strided_rows){.data =
                              view->data + offset_of(&view->rows, row) * dtype_bytes(view->dtype),
                          .stride = view->rows.strides[view->rows.rank - 1]};
}

typedef struct {
    char *data;
    int64_t row_stride, column_stride;
} plane;

static inline __attribute__((always_inline)) void copy_elements(int64_t bytes, plane to, plane from,
                                                                int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            memcpy(to.data + (row * to.row_stride + column * to.column_stride) * bytes,
                   from.data + (row * from.row_stride + column * from.column_stride) * bytes,
                   (size_t)bytes);
}

static plane transposed_plane(plane p) {
    return (plane){.data = p.data, .row_stride = p.column_stride, .column_stride = p.row_stride};
}

static void copy_plane(const kernel_table *kernels, int64_t bytes, plane to, plane from,
                       int64_t rows, int64_t columns) {
    if (bytes == sizeof(float) && from.column_stride == 1 && to.row_stride == 1)
        kernels->transpose((const void *)from.data, from.row_stride, rows, columns, (void *)to.data,
                           to.column_stride);
    else if (bytes == 2)
        copy_elements(2, to, from, rows, columns);
    else if (bytes == 4)
        copy_elements(4, to, from, rows, columns);
    else
        copy_elements(8, to, from, rows, columns);
}

void row_view_copy(const kernel_table *kernels, const row_view *view, int64_t row, int64_t count,
                   void *dense, bool stores) {
    const joined_axes *axes = &view->columns;
    const strided_rows rows = row_view_at(view, row);
    const int64_t bytes = dtype_bytes(view->dtype), run = axes->shape[axes->rank - 1];
    int64_t width = 1;
    for (int axis = 0; axis < axes->rank; axis++)
        width *= axes->shape[axis];
    for (int64_t column = 0; column < width; column += run) {
        const plane own = {.data = (char *)rows.data + offset_of(axes, column) * bytes,
                           .row_stride = rows.stride,
                           .column_stride = axes->strides[axes->rank - 1]},
                    staged = {.data = (char *)dense + column * bytes,
                              .row_stride = width,
                              .column_stride = 1};
        const plane to = stores ? own : staged, from = stores ? staged : own;
        if (from.row_stride == 1 && count > 1) /* reads along memory */
            copy_plane(kernels, bytes, transposed_plane(to), transposed_plane(from), run, count);
        else
            copy_plane(kernels, bytes, to, from, count, run);
    }
}
