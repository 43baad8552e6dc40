/* The residual stream and its gradient are updated in place: a norm's backward pass needs only the
 * normalized rows. */
#include "model/layers/layers.h"

#include "model/layers/cached_convolution.h"
#include "ops/affine_norm.h"
#include "ops/columns.h"
#include "ops/convolution.h"

linear_problem linear_problem_of(linear_layer layer, int64_t rows, matrix x, matrix y,
                                 precision_kind precision) {
    const model_parameter *w = layer.weight;
    return (linear_problem){.rows = rows,
                            .inputs = w->cols,
                            .outputs = w->rows,
                            .x = x,
                            .y = y,
                            .weight = weight_matrix(w),
                            .bias = values_of(layer.bias),
                            .precision = precision,
                            .is_gated = w->parts[0].module == MODULE_GATE ||
                                        w->parts[0].module == MODULE_EXPERT_GATE,
                            .is_head = w->role == ROLE_HEAD,
                            .groups = w->stack,
                            .packed = w->packed};
}

static linear_adapter adapter_of(const pass *p, const linear_layer *layer) {
    const lora_config *lora = &p->net->config.lora;
    const layer_adapter *adapter = &layer->adapter;
    return (linear_adapter){.ranges = adapter->ranges,
                            .count = adapter->a->part_count,
                            .rank = lora->rank,
                            .scale = (float)(lora->alpha / (double)lora->rank),
                            .a = values_of(adapter->a),
                            .b = values_of(adapter->b),
                            .hidden = submatrix(saved_of(p, adapter->a->layer)->adapter_hidden,
                                                p->first, adapter->column),
                            .scratch = p->net->work.adapter_scratch};
}

static linear_problem with_room(const pass *p, const linear_problem *problem) {
    linear_problem own = *problem;
    own.packing_room = p->net->packing_room;
    return own;
}

void linear_layer_forward(const pass *p, linear_layer layer, const linear_problem *problem,
                          epilogue y_epilogue) {
    const linear_problem own = with_room(p, problem);
    if (!layer.adapter.a) {
        selective_forward(p->net->context, &own, y_epilogue);
        return;
    }
    const linear_adapter adapter = adapter_of(p, &layer);
    adapted_forward(p->net->context, &own, &adapter, y_epilogue);
}

void linear_layer_save(const pass *p, linear_layer layer, const linear_problem *problem) {
    if (!layer.adapter.a)
        return;
    const linear_adapter adapter = adapter_of(p, &layer);
    adapter_write_hidden(p->net->context, problem, &adapter);
}

void linear_layer_backward(const pass *p, linear_layer layer, const linear_problem *problem,
                           linear_gradients gradients) {
    const linear_problem own = with_room(p, problem);
    gradients.dweight = grad_of(layer.weight), gradients.accumulate = p->backward.accumulate;
    if (grad_of(layer.bias))
        columns_sum(p->net->context, gradients.dy, problem->rows, problem->outputs,
                    layer.bias->grad, gradients.accumulate);
    if (!layer.adapter.a) {
        selective_backward(p->net->context, &own, &gradients);
        return;
    }
    const linear_adapter adapter = adapter_of(p, &layer);
    adapted_backward(
        p->net->context, &own, &adapter, &gradients,
        (adapter_gradients){.da = grad_of(layer.adapter.a), .db = grad_of(layer.adapter.b)});
}

void write_gains(const pass *p, const model_parameter *gain, int64_t count, float *to) {
    const float *values = values_of(gain), offset = p->net->config.family->gains_are_offsets;
    for (int64_t start = 0; start < count; start += gain->rows)
        for (int64_t i = 0; i < gain->rows; i++)
            to[start + i] = offset + values[i];
}

/* NULL if the norm has no gain. The result is valid until the next norm. */
static const float *gain_of(const pass *p, const stream_norm *norm) {
    if (!p->net->config.family->gains_are_offsets)
        return values_of(norm->layer.gain);
    write_gains(p, norm->layer.gain, p->net->config.model_dim, p->net->gains);
    return p->net->gains;
}

static affine_norm affine_norm_of(const pass *p, const stream_norm *norm) {
    const model_config *c = &p->net->config;
    return (affine_norm){.rows = p->rows,
                         .width = c->model_dim,
                         .centered = model_has_layer_norm(c),
                         .epsilon = model_norm_eps(c),
                         .gain = gain_of(p, norm),
                         .bias = values_of(norm->layer.bias),
                         .normalized = norm->saved.normalized,
                         .scale = norm->saved.scale};
}

static short_convolution convolution_of(const pass *p, const stream_norm *norm) {
    return (short_convolution){.rows = p->rows,
                               .width = norm->layer.conv->cols,
                               .taps = norm->layer.conv->rows,
                               .positions = p->batch->positions,
                               .dtype = norm->saved.normalized.dtype,
                               .x = norm->saved.normalized.data,
                               .weights = values_of(norm->layer.conv)};
}

matrix stream_norm_forward(const pass *p, const stream_norm *norm, const float *stream) {
    const affine_norm problem = affine_norm_of(p, norm);
    matrix output = norm->saved.normalized;
    if (problem.gain)
        output.data = p->net->work.norm_output;
    affine_norm_forward(p->net->context, &problem, stream, output.data);
    if (!norm->layer.conv)
        return output;
    const short_convolution convolution = convolution_of(p, norm);
    if (p->cache)
        convolve_with_cache(p, norm->layer.conv, output.data, norm->saved.convolved.data);
    else
        convolution_forward(p->net->context, &convolution, norm->saved.convolved.data);
    return norm->saved.convolved;
}

linear_gradients gradients_after_norm(const pass *p, const stream_norm *norm, matrix dy) {
    const workspace *work = &p->net->work;
    float *dx = !norm->requires_grad ? NULL
                : norm->layer.conv   ? work->d_convolved
                                     : work->d_norm_output;
    return (linear_gradients){.dy = dy,
                              .dx = by_rows(dx, p->net->config.model_dim),
                              .dx_epilogue = overwrite(),
                              .x_gain = gain_of(p, norm),
                              .x_bias = values_of(norm->layer.bias)};
}

void stream_norm_backward(const pass *p, const stream_norm *norm, stream_gradient target) {
    if (norm->layer.conv && norm->requires_grad) {
        const short_convolution convolution = convolution_of(p, norm);
        convolution_backward(p->net->context, &convolution,
                             &(convolution_gradients){.dy = p->net->work.d_convolved,
                                                      .dx = p->net->work.d_norm_output,
                                                      .dweights = grad_of(norm->layer.conv),
                                                      .accumulate = p->backward.accumulate});
    }
    const affine_norm problem = affine_norm_of(p, norm);
    affine_norm_backward(
        p->net->context, &problem,
        &(affine_norm_gradients){.dy = p->net->work.d_norm_output,
                                 .dx = target == SKIP_STREAM ? NULL : p->net->d_stream,
                                 .dgain = grad_of(norm->layer.gain),
                                 .dbias = grad_of(norm->layer.bias),
                                 .adds_to_dx = target == ADD_TO_STREAM,
                                 .accumulate = p->backward.accumulate});
}

void sublayer_output_forward(const pass *p, linear_layer last, linear_problem problem,
                             const stream_norm *post_norm, float *stream) {
    const int64_t d = p->net->config.model_dim;
    const bool has_norm = post_norm->layer.gain;
    problem.y = by_rows(has_norm ? p->net->work.sublayer_output : stream, d);
    linear_layer_forward(p, last, &problem, has_norm ? overwrite() : add_to(stream, d));
    if (!has_norm)
        return;
    const affine_norm norm = affine_norm_of(p, post_norm);
    affine_norm_add(p->net->context, &norm, problem.y.data, stream);
}

matrix sublayer_output_backward(const pass *p, const stream_norm *post_norm) {
    const transformer *net = p->net;
    if (!post_norm->layer.gain)
        return by_rows(net->d_stream, net->config.model_dim);
    const affine_norm norm = affine_norm_of(p, post_norm);
    affine_norm_backward(net->context, &norm,
                         &(affine_norm_gradients){.dy = net->d_stream,
                                                  .dx = net->work.sublayer_output,
                                                  .dgain = grad_of(post_norm->layer.gain),
                                                  .accumulate = p->backward.accumulate});
    return by_rows(net->work.sublayer_output, net->config.model_dim);
}
