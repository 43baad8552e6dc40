#include "model/lora/base_weights.h"

#include <string.h>

#include "threads/parallel.h"

static bool accept_adapters(const model_parameter *p, void *user) {
    (void)user;
    return is_adapter(p);
}

void base_weights_freeze(parameter_table *table, weight_storage storage) {
    parameter_table_set_trainable(table, accept_adapters, NULL);
    for (model_parameter *p = table->items; p < table->items + table->count; p++) {
        const module_kind module = p->parts[0].module;
        if (storage == STORAGE_FP32 || p->is_trainable || p->role == ROLE_VECTOR ||
            module == MODULE_POSITIONS || module == MODULE_ROUTER)
            continue;
        p->dtype = ORTHIC_BFLOAT16;
        if (storage != STORAGE_BF16)
            p->bits = storage == STORAGE_INT4 && p->role == ROLE_MATRIX ? 4 : 8;
    }
}

typedef struct {
    const kernel_table *kernels;
    const float *values;
    matrix to;
    int64_t cols;
} store_job;

static void store_span(void *argument, int64_t first, int64_t end) {
    const store_job *job = argument;
    for (int64_t row = first; row < end; row++) {
        const float *from = job->values + row * job->cols;
        const matrix to = submatrix(job->to, row, 0);
        if (to.bits)
            job->kernels->quantize_groups(to.bits, from, job->cols,
                                          quantized_group_at(to.data, to.bits, to.origin));
        else if (to.dtype == ORTHIC_FLOAT32)
            memcpy((float *)job->to.data + row * to.row, from, (size_t)job->cols * sizeof *from);
        else
            job->kernels->to_half(to.dtype, from, to.data, job->cols);
    }
}

void parameter_store_rows(orthic_context *context, const model_parameter *p, int64_t first,
                          int64_t count, const float *values) {
    store_job job = {.kernels = kernels_of(context),
                     .values = values,
                     .to = submatrix(weight_matrix(p), first, 0),
                     .cols = p->cols};
    parallel_spans(context, count, p->cols, store_span, &job);
}
