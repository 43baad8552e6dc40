/* The residual stream and its gradient are updated in place: a norm's backward pass needs only the
 * normalized rows. */
#include "model/layers.h"

#include "linalg/arrays.h"
#include "ops/columns.h"
#include "ops/norm.h"

void save_activation(const pass *p, saved_rows rows, bool rounds) {
    if (rows.bf16 && !p->no_grad)
        array_to_bf16(p->net->context, rows.values, rows.bf16, p->rows * rows.width, rounds);
}

void restore_activation(const pass *p, saved_rows rows) {
    if (rows.bf16)
        array_from_bf16(p->net->context, rows.values, rows.bf16, p->rows * rows.width);
}

linear_problem linear_problem_of(linear_layer layer, int64_t rows, const float *x,
                                 precision_kind precision) {
    return (linear_problem){.rows = rows,
                            .inputs = layer.weight->cols,
                            .outputs = layer.weight->rows,
                            .x = x,
                            .weight = values_of(layer.weight),
                            .bias = values_of(layer.bias),
                            .precision = precision};
}

void linear_layer_forward(const pass *p, linear_layer layer, const float *x, float *y,
                          epilogue y_epilogue) {
    linear_forward(p->net->context, linear_problem_of(layer, p->rows, x, p->net->config.precision),
                   y, y_epilogue);
}

/* The gradient of a vector that is added to each row, or that multiplies each row of `factor`. */
static void vector_backward(const pass *p, const model_parameter *vector, const float *dy,
                            const float *factor) {
    if (grad_of(vector))
        columns_sum(p->net->context,
                    (dense_matrix){.rows = p->rows, .cols = vector->rows, .values = dy}, factor,
                    vector->grad, p->backward.accumulate);
}

void linear_layer_backward(const pass *p, linear_layer layer, const float *x, const float *dy,
                           float *dx, epilogue dx_epilogue) {
    vector_backward(p, layer.bias, dy, NULL);
    linear_backward(p->net->context, linear_problem_of(layer, p->rows, x, p->net->config.precision),
                    dy, grad_of(layer.weight), p->backward.accumulate, dx, dx_epilogue);
}

static norm_problem norm_problem_of(const pass *p, const stream_norm *norm) {
    const model_config *c = &p->net->config;
    return (norm_problem){.all = {.rows = p->rows,
                                  .width = c->model_dim,
                                  .centered = model_has_layer_norm(c),
                                  .epsilon = model_norm_eps(c),
                                  .scale = norm->saved.scale}};
}

static strided_rows stream_rows(const pass *p, const float *values) {
    return (strided_rows){.data = (float *)values, .stride = p->net->config.model_dim};
}

static void apply_gain(const pass *p, const stream_norm *norm) {
    const dense_matrix normalized = {
        .rows = p->rows, .cols = p->net->config.model_dim, .values = norm->saved.normalized.values};
    if (norm->layer.gain)
        columns_scale(p->net->context, normalized, values_of(norm->layer.gain),
                      values_of(norm->layer.bias), p->net->work.norm_output);
}

void stream_norm_forward(const pass *p, const stream_norm *norm, const float *stream) {
    norm_problem problem = norm_problem_of(p, norm);
    problem.all.at[NORM_X] = stream_rows(p, stream);
    problem.all.at[NORM_Y] = stream_rows(p, norm->saved.normalized.values);
    norm_run(p->net->context, &problem);
    save_activation(p, norm->saved.normalized, false);
    apply_gain(p, norm);
}

void stream_norm_restore(const pass *p, const stream_norm *norm) {
    restore_activation(p, norm->saved.normalized);
    apply_gain(p, norm);
}

void stream_norm_parameters_backward(const pass *p, const stream_norm *norm) {
    const float *dy = p->net->work.d_norm_output;
    vector_backward(p, norm->layer.gain, dy, norm->saved.normalized.values);
    vector_backward(p, norm->layer.bias, dy, NULL);
}

void stream_norm_input_backward(const pass *p, const stream_norm *norm, bool accumulate) {
    transformer *net = p->net;
    norm_problem problem = norm_problem_of(p, norm);
    problem.all.weight = values_of(norm->layer.gain);
    problem.all.at[NORM_X] = stream_rows(p, norm->saved.normalized.values);
    problem.all.at[NORM_DY] = stream_rows(p, net->work.d_norm_output);
    problem.all.at[NORM_DSUM] = stream_rows(p, accumulate ? net->d_stream : NULL);
    problem.all.at[NORM_DX] = stream_rows(p, net->d_stream);
    norm_run(net->context, &problem);
}
