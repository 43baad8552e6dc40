/* The scratch holds the chosen rows of x, and after them those of the term's left factor or of dy.
 * Results for those rows go to the first rows of y or dx, and are spread from there. */
#include "ops/linear/selective.h"

int64_t selective_scratch_floats(const linear_problem *layer, int64_t rank) {
    return size_mul(layer->rows, layer->inputs + max_i64(layer->selected.outputs, rank));
}

linear_problem selective_part(const linear_problem *layer, int part) {
    const output_selection *selected = &layer->selected;
    const int64_t first = part == 0 ? 0 : selected->outputs;
    linear_problem own = *layer;
    own.outputs = part == 0 ? selected->outputs : layer->outputs - first;
    own.y = submatrix(layer->y, 0, first), own.weight = submatrix(layer->weight, first, 0);
    own.bias = element_at(layer->bias, ORTHIC_FLOAT32, first);
    own.packed = selected->packed[part], own.selected = (output_selection){0};
    return own;
}

/* A packed weight that has replaced the plain one has no parts. */
static bool is_split(const linear_problem *layer) {
    return layer->selected.outputs > 0 && selective_splits(layer->precision) &&
           !layer->packed.forward[0].layout.is_required;
}

static linear_problem chosen_rows_of(const linear_problem *layer) {
    linear_problem own = selective_part(layer, 0);
    own.rows = layer->selected.rows.count;
    own.x = rows_gather(layer->selected.rows, layer->x, layer->inputs, layer->selected.scratch);
    return own;
}

static matrix gather_after_x(const linear_problem *layer, matrix from, int64_t width) {
    const output_selection *selected = &layer->selected;
    return rows_gather(selected->rows, from, width,
                       selected->scratch + selected->rows.count * layer->inputs);
}

void selective_forward(orthic_context *context, const linear_problem *layer, epilogue y_epilogue) {
    if (!is_split(layer)) {
        linear_forward(context, layer, y_epilogue);
        return;
    }
    const linear_problem chosen = chosen_rows_of(layer), others = selective_part(layer, 1);
    linear_forward(context, &others, epilogue_at(y_epilogue, &layer->y, 0, chosen.outputs));
    low_rank_term *term = &y_epilogue.term;
    if (term->rank > 0) {
        term->left = gather_after_x(layer, by_rows(term->left, term->left_stride), term->rank).data;
        term->left_stride = term->rank;
    }
    linear_forward(context, &chosen, y_epilogue);
    rows_spread(layer->selected.rows, chosen.y, chosen.outputs);
}

void selective_backward(orthic_context *context, const linear_problem *layer,
                        const linear_gradients *gradients) {
    if (!is_split(layer)) {
        linear_backward(context, layer, gradients);
        return;
    }
    const linear_problem chosen = chosen_rows_of(layer), others = selective_part(layer, 1);
    linear_gradients g = *gradients;
    g.dy = gather_after_x(layer, gradients->dy, chosen.outputs), g.dx_epilogue = overwrite();
    linear_backward(context, &chosen, &g);
    if (g.dx.data)
        rows_spread(layer->selected.rows, g.dx, layer->inputs);

    g.dy = submatrix(gradients->dy, 0, chosen.outputs);
    g.dweight = element_at(g.dweight, ORTHIC_FLOAT32, chosen.outputs * layer->inputs);
    g.dx_epilogue = add_to(g.dx.data, g.dx.row), g.dx_epilogue.term = gradients->dx_epilogue.term;
    linear_backward(context, &others, &g);
}
