/* A and each range's B are linear layers of their own. Their term is the addend of the layer's
 * product, in both passes, so it works with any precision, packed weights and any finish. */
#include "ops/linear/adapter.h"

int64_t adapter_scratch_width(int64_t inputs, int64_t outputs, int64_t rank) {
    return max_i64(outputs, MAX_ADAPTED_RANGES * rank + inputs);
}

/* A float32 layer over the same rows and groups. */
static linear_problem shaped_like(const linear_problem *layer, int64_t inputs, int64_t outputs) {
    return (linear_problem){.rows = layer->rows,
                            .inputs = inputs,
                            .outputs = outputs,
                            .lengths = layer->lengths,
                            .groups = layer->groups};
}

int64_t adapter_shared_bytes(const linear_problem *layer, int64_t rank) {
    const linear_problem a = shaped_like(layer, layer->inputs, MAX_ADAPTED_RANGES * rank),
                         b = shaped_like(layer, rank, layer->outputs);
    return max_i64(linear_scratch_bytes(&a, true), linear_scratch_bytes(&b, true));
}

static linear_problem layer_of_a(const linear_problem *layer, const linear_adapter *adapter) {
    linear_problem a = shaped_like(layer, layer->inputs, adapter->count * adapter->rank);
    a.x = layer->x, a.y = adapter->hidden, a.weight = by_rows(adapter->a, a.inputs);
    a.weight.step = a.outputs * a.inputs;
    return a;
}

/* The elements of one group's B before range i. */
static int64_t b_offset(const linear_adapter *adapter, int64_t i) {
    int64_t outputs = 0;
    for (const output_range *range = adapter->ranges; range < adapter->ranges + i; range++)
        outputs += range->size;
    return outputs * adapter->rank;
}

/* Its y is range i of `all`. */
static linear_problem layer_of_b(const linear_problem *layer, const linear_adapter *adapter,
                                 int64_t i, matrix all) {
    linear_problem b = shaped_like(layer, adapter->rank, adapter->ranges[i].size);
    b.x = submatrix(adapter->hidden, 0, i * adapter->rank);
    b.y = submatrix(all, 0, adapter->ranges[i].first);
    b.weight = by_rows(adapter->b + b_offset(adapter, i), adapter->rank);
    b.weight.step = b_offset(adapter, adapter->count);
    return b;
}

/* Gives the epilogue's addend to the term from column `col` on, and nothing else of it. */
static epilogue addend_of(epilogue e, int64_t col) {
    return (epilogue){.alpha = 1,
                      .beta = e.beta,
                      .addend = element_at(e.addend, ORTHIC_FLOAT32, col),
                      .addend_stride = e.addend_stride};
}

static epilogue with_addend(epilogue e, matrix term) {
    e.beta = 1, e.addend = term.data, e.addend_stride = term.row;
    return e;
}

void adapter_write_hidden(orthic_context *context, const linear_problem *layer,
                          const linear_adapter *adapter) {
    const linear_problem a = layer_of_a(layer, adapter);
    linear_forward(context, &a, (epilogue){.alpha = adapter->scale});
}

/* Outputs between the ranges get an empty sum. */
static void fill_gap(orthic_context *context, const linear_problem *layer, matrix term,
                     int64_t first, int64_t end, epilogue y_epilogue) {
    linear_problem gap = shaped_like(layer, 0, end - first);
    gap.y = submatrix(term, 0, first);
    if (first < end)
        linear_forward(context, &gap, addend_of(y_epilogue, first));
}

void adapted_forward(orthic_context *context, const linear_problem *layer,
                     const linear_adapter *adapter, epilogue y_epilogue) {
    const bool fits_y = layer->y.dtype == ORTHIC_FLOAT32 && !layer->is_gated;
    const matrix term = fits_y ? layer->y : by_rows(adapter->scratch, layer->outputs);
    adapter_write_hidden(context, layer, adapter);
    int64_t done = 0;
    for (int64_t i = 0; i < adapter->count; i++) {
        const output_range range = adapter->ranges[i];
        const linear_problem b = layer_of_b(layer, adapter, i, term);
        fill_gap(context, layer, term, done, range.first, y_epilogue);
        linear_forward(context, &b, addend_of(y_epilogue, range.first));
        done = range.first + range.size;
    }
    fill_gap(context, layer, term, done, layer->outputs, y_epilogue);
    linear_forward(context, layer, with_addend(y_epilogue, term));
}

void adapted_backward(orthic_context *context, const linear_problem *layer,
                      const linear_adapter *adapter, const linear_gradients *g,
                      adapter_gradients own) {
    const linear_problem a = layer_of_a(layer, adapter);
    const matrix d_hidden = by_rows(adapter->scratch, a.outputs); /* the gradient of x A' */
    for (int64_t i = 0; i < adapter->count; i++) {
        const linear_problem b = layer_of_b(layer, adapter, i, g->dy);
        linear_backward(
            context, &b,
            &(linear_gradients){.dy = b.y,
                                .dx = submatrix(d_hidden, 0, i * adapter->rank),
                                .dx_epilogue = {.alpha = adapter->scale},
                                .dweight = element_at(own.db, ORTHIC_FLOAT32, b_offset(adapter, i)),
                                .accumulate = g->accumulate});
    }
    linear_gradients of_layer = *g;
    if (g->dx.data) {
        const matrix term = g->dx.dtype == ORTHIC_FLOAT32
                                ? g->dx
                                : by_rows(adapter->scratch + a.rows * a.outputs, a.inputs);
        linear_backward(context, &a,
                        &(linear_gradients){.dy = d_hidden,
                                            .dx = term,
                                            .dx_epilogue = addend_of(g->dx_epilogue, 0)});
        of_layer.dx_epilogue = with_addend(g->dx_epilogue, term);
    }
    linear_backward(context, layer, &of_layer);
    /* Last, since the layer's dx may have to write x again. */
    linear_backward(context, &a,
                    &(linear_gradients){.dy = d_hidden,
                                        .dweight = own.da,
                                        .accumulate = g->accumulate,
                                        .x_gain = g->x_gain,
                                        .x_bias = g->x_bias});
}
