/* A and each range's B are linear layers of their own. The second of the two is the low-rank
 * term of the layer's epilogue, in both passes, so it works with any precision, packed weights and
 * any finish. */
#include "ops/linear/adapter.h"

#include <string.h>

/* The rows of B' are padded by a cache line, so that they fall into different cache sets. */
static int64_t transposed_stride(int64_t outputs) {
    return round_up(outputs, LINE_FLOATS) + LINE_FLOATS;
}

int64_t adapter_scratch_floats(const linear_problem *layer, int64_t rank) {
    return size_mul(
        MAX_ADAPTED_RANGES * rank,
        max_i64(layer->rows, max_i64(1, layer->groups) * transposed_stride(layer->outputs)));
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

void adapter_write_hidden(orthic_context *context, const linear_problem *layer,
                          const linear_adapter *adapter) {
    const linear_problem a = layer_of_a(layer, adapter);
    linear_forward(context, &a, (epilogue){.alpha = adapter->scale});
}

/* The two halves of a gated layer are two products, and each can have a left factor of its own. */
static bool has_term_per_half(const linear_problem *layer, const linear_adapter *adapter) {
    return layer->is_gated && adapter->count == 2;
}

/* Writes B' to the scratch: zeros, with a block for each range in rows of its own. */
static low_rank_term forward_term(const orthic_context *context, const linear_problem *layer,
                                  const linear_adapter *adapter) {
    const bool shares_rows = has_term_per_half(layer, adapter);
    const int64_t groups = max_i64(1, layer->groups), rank = adapter->rank,
                  all_b = b_offset(adapter, adapter->count);
    const low_rank_term term = {.left = adapter->hidden.data,
                                .left_stride = adapter->hidden.row,
                                .right = adapter->scratch,
                                .right_stride = transposed_stride(layer->outputs),
                                .rank = shares_rows ? rank : adapter->count * rank};
    if (all_b < term.rank * layer->outputs)
        memset(adapter->scratch, 0,
               (size_t)(groups * term.rank * term.right_stride) * sizeof(float));
    for (int64_t group = 0; group < groups; group++)
        for (int64_t i = 0; i < adapter->count; i++) {
            const output_range range = adapter->ranges[i];
            const int64_t row = group * term.rank + (shares_rows ? 0 : i * rank);
            kernels_of(context)->transpose(
                adapter->b + group * all_b + b_offset(adapter, i), rank, range.size, rank,
                adapter->scratch + row * term.right_stride + range.first, term.right_stride);
        }
    return term;
}

void adapted_forward(orthic_context *context, const linear_problem *layer,
                     const linear_adapter *adapter, epilogue y_epilogue) {
    linear_problem adapted = *layer;
    adapted.second_left = has_term_per_half(layer, adapter) ? adapter->rank : 0;
    adapter_write_hidden(context, layer, adapter);
    y_epilogue.term = forward_term(context, layer, adapter);
    selective_forward(context, &adapted, y_epilogue);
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
    of_layer.dx_epilogue.term = (low_rank_term){.left = d_hidden.data,
                                                .left_stride = d_hidden.row,
                                                .right = adapter->a,
                                                .right_stride = a.inputs,
                                                .rank = a.outputs};
    selective_backward(context, layer, &of_layer);
    /* Last, since the layer's dx may have to write x again. */
    linear_backward(context, &a,
                    &(linear_gradients){.dy = d_hidden,
                                        .dweight = own.da,
                                        .accumulate = g->accumulate,
                                        .x_gain = g->x_gain,
                                        .x_bias = g->x_bias});
}
