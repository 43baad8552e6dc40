#include "ops/linear/problem.h"

matmul_problem linear_output_product(const linear_problem *layer, epilogue y_epilogue) {
    return (matmul_problem){.m = layer->rows,
                            .n = layer->outputs,
                            .k = layer->inputs,
                            .a = layer->x,
                            .b = transposed(layer->weight),
                            .c = layer->y,
                            .epilogue = y_epilogue,
                            .bias = {.data = (void *)layer->bias, .col = 1, .step = layer->outputs},
                            .arithmetic = arithmetic_of(layer->precision)};
}

matmul_problem linear_gated_half(const linear_problem *layer, matmul_problem whole, int half) {
    whole.n /= 2;
    if (half == 0) {
        whole.c = typed_rows(whole.epilogue.z, layer->y.dtype, whole.epilogue.z_stride);
        whole.epilogue.finish = FINISH_NONE;
        return whole;
    }
    whole.b = submatrix(whole.b, 0, whole.n), whole.bias = submatrix(whole.bias, 0, whole.n);
    whole.epilogue.addend = element_at(whole.epilogue.addend, ORTHIC_FLOAT32, whole.n);
    if (whole.epilogue.term.rank > 0)
        whole.epilogue.term.left += layer->second_left, whole.epilogue.term.right += whole.n;
    if (whole.b.has_many_scales)
        whole.b.scales += whole.n;
    return whole;
}

matmul_problem linear_input_product(const linear_problem *layer, const linear_gradients *g) {
    return (matmul_problem){.m = layer->rows,
                            .n = layer->inputs,
                            .k = layer->outputs,
                            .a = g->dy,
                            .b = layer->weight,
                            .c = g->dx,
                            .epilogue = g->dx_epilogue,
                            .arithmetic = layer->is_head && may_use_int8(layer->precision)
                                              ? FORMAT_16_BITS
                                              : arithmetic_of(layer->precision)};
}

matmul_problem linear_weight_product(const linear_problem *layer, const linear_gradients *g) {
    matrix dweight = by_rows(g->dweight, layer->inputs);
    dweight.step = layer->weight.step;
    return (matmul_problem){.m = layer->outputs,
                            .n = layer->inputs,
                            .k = layer->rows,
                            .a = transposed(g->dy),
                            .b = layer->x,
                            .c = dweight,
                            .epilogue =
                                g->accumulate ? add_to(g->dweight, layer->inputs) : overwrite(),
                            .b_gain = g->x_gain,
                            .b_bias = g->x_bias,
                            .arithmetic = arithmetic_of(layer->precision)};
}
