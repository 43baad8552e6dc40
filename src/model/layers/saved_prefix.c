#include "model/layers/saved_prefix.h"

#include <string.h>

static void copy_rows(matrix to, matrix from, int64_t rows, int64_t width) {
    for (int64_t row = 0; row < rows; row++)
        memcpy(matrix_element(&to, row, 0), matrix_element(&from, row, 0),
               (size_t)(width * dtype_bytes(to.dtype)));
}

void saved_prefix_forward(const pass *p, int64_t layer) {
    const matrix saved = p->net->blocks[layer].prefix_kv,
                 kv = submatrix(saved_of(p, layer)->qkv, 0, model_q_dim(&p->net->config));
    if (p->first > 0)
        copy_rows(kv, saved, p->first, saved.row);
    else if (p->batch->hands_on_prefix)
        copy_rows(saved, kv, batch_length(p->batch, 0), saved.row);
}

void saved_prefix_backward(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const matrix saved = by_rows(p->net->blocks[layer].d_prefix_kv, 2 * model_kv_dim(c)),
                 d_kv = by_rows(p->net->work.d_qkv + model_q_dim(c), qkv_stride(c));
    for (int64_t row = 0; row < batch_first_new_row(p->batch); row++)
        kernels_of(p->net->context)
            ->add_scaled(matrix_element(&d_kv, row, 0), matrix_element(&saved, row, 0), NULL,
                         saved.row);
    copy_rows(saved, d_kv, p->first, saved.row);
}
