#include "ops/linear/float8.h"

#include "matmul/float8.h"
#include "matmul/matmul.h"
#include "matmul/mxfp8.h"
#include "ops/columns.h"

typedef enum { OUTPUT, INPUT_GRADIENT, WEIGHT_GRADIENT } product_role;

/* The float8 copy of an operand, with room for any of the layer's. MXFP8 has bfloat16 there. */
typedef struct {
    uint8_t *codes;
    float *scales;
} float8_room;

typedef struct {
    float8_room left, right;
    float *input; /* x with its gain */
} float8_scratch;

static float8_room take_room(const linear_problem *layer, arena *memory) {
    const int64_t side = max_i64(layer->inputs, layer->outputs);
    uint8_t *codes =
        arena_take(memory, max_i64(size_mul(layer->rows, side), layer->inputs * layer->outputs),
                   layer->precision == PRECISION_MXFP8 ? 2 : 1);
    return (float8_room){.codes = codes,
                         .scales = arena_floats(memory, 1, max_i64(layer->rows, side))};
}

static float8_scratch lay_out(const linear_problem *layer, arena *memory) {
    float8_scratch scratch = {.left = take_room(layer, memory)};
    scratch.right = take_room(layer, memory);
    scratch.input = arena_floats(memory, layer->rows, layer->inputs);
    return scratch;
}

int64_t linear_float8_scratch_bytes(const linear_problem *layer) {
    arena size = {0};
    lay_out(layer, &size);
    return size.used;
}

typedef struct {
    orthic_dtype dtype;
    bool is_rowwise, powers_of_two;
    bool is_done; /* the room holds it */
} cast_rule;

/* `x` is [rows, depth], and dense either way round. */
static matrix cast(orthic_context *context, matrix x, int64_t rows, int64_t depth, cast_rule rule,
                   float8_room room) {
    const bool is_row_major = x.col == 1 && x.row == depth;
    const int64_t cols = is_row_major ? depth : rows;
    const float8_cast job = {.rows = is_row_major ? rows : depth,
                             .cols = cols,
                             .x = x.data,
                             .x_stride = cols,
                             .dtype = rule.dtype,
                             .codes = room.codes,
                             .codes_stride = cols,
                             .axis = !rule.is_rowwise ? SCALE_ALL
                                     : is_row_major   ? SCALE_ROWS
                                                      : SCALE_COLUMNS,
                             .scales = room.scales};
    if (!rule.is_done) {
        float8_find_scales(context, &job, rule.powers_of_two);
        float8_encode(context, &job);
    }
    x.data = room.codes, x.dtype = rule.dtype;
    x.scales = room.scales, x.has_many_scales = rule.is_rowwise;
    return x;
}

/* In both gradients the left operand is dy. `has_left` says that the product before cast it. */
static matmul_problem in_float8(orthic_context *context, const linear_problem *layer,
                                product_role role, bool has_left, matmul_problem p) {
    const bool is_rowwise = layer->precision != PRECISION_FLOAT8_TENSORWISE,
               is_mixed = layer->precision == PRECISION_FLOAT8_ROWWISE_WITH_GW_HP;
    if (layer->rows == 0 || (is_mixed && role == WEIGHT_GRADIENT))
        return p;
    const float8_scratch scratch = lay_out(layer, &(arena){.base = context->scratch.data});
    if (p.b_gain) {
        columns_scale(context, p.b.data, p.k, p.n, p.b_gain, p.b_bias, scratch.input);
        p.b.data = scratch.input, p.b_gain = p.b_bias = NULL;
    }
    if (layer->precision == PRECISION_MXFP8)
        return in_mxfp8(context, p, scratch.left.codes, scratch.right.codes);
    const cast_rule left = {.dtype = is_rowwise || role == OUTPUT ? ORTHIC_FLOAT8_E4M3
                                                                  : ORTHIC_FLOAT8_E5M2,
                            .is_rowwise = is_rowwise,
                            .powers_of_two = is_rowwise,
                            .is_done = has_left && !is_rowwise},
                    right = {.dtype = ORTHIC_FLOAT8_E4M3,
                             .is_rowwise = is_rowwise && !(is_mixed && role == INPUT_GRADIENT),
                             .powers_of_two = is_rowwise};
    p.a = cast(context, p.a, p.m, p.k, left, scratch.left);
    p.b = transposed(cast(context, transposed(p.b), p.n, p.k, right, scratch.right));
    return p;
}

/* One group as a dense layer. `row` is its first. */
static linear_problem group_of(const linear_problem *layer, int64_t group, int64_t row) {
    linear_problem own = *layer;
    own.rows = layer->lengths ? layer->lengths[group] : layer->rows;
    own.x = submatrix(layer->x, row, 0), own.y = submatrix(layer->y, row, 0);
    own.weight = batch_member(layer->weight, group);
    own.bias = element_at(layer->bias, ORTHIC_FLOAT32, group * layer->outputs);
    return own;
}

void linear_float8_forward(orthic_context *context, const linear_problem *layer,
                           epilogue y_epilogue) {
    for (int64_t group = 0, row = 0; group < max_i64(layer->groups, 1); group++) {
        const linear_problem own = group_of(layer, group, row);
        const matmul_problem whole = in_float8(
            context, &own, OUTPUT, false,
            linear_output_product(&own, epilogue_of_group(y_epilogue, &layer->y, group, row)));
        for (int half = 0; half <= own.is_gated; half++)
            matmul(context, own.is_gated ? linear_gated_half(&own, whole, half) : whole);
        row += own.rows;
    }
}

void linear_float8_backward(orthic_context *context, const linear_problem *layer,
                            const linear_gradients *gradients) {
    for (int64_t group = 0, row = 0; group < max_i64(layer->groups, 1); group++) {
        const linear_problem own = group_of(layer, group, row);
        linear_gradients g = *gradients;
        g.dy = submatrix(gradients->dy, row, 0), g.dx = submatrix(gradients->dx, row, 0);
        g.dx_epilogue = epilogue_of_group(gradients->dx_epilogue, &gradients->dx, group, row);
        g.dweight = element_at(gradients->dweight, ORTHIC_FLOAT32, group * layer->weight.step);
        if (g.dx.data)
            matmul(context,
                   in_float8(context, &own, INPUT_GRADIENT, false, linear_input_product(&own, &g)));
        if (g.dweight)
            matmul(context, in_float8(context, &own, WEIGHT_GRADIENT, g.dx.data != NULL,
                                      linear_weight_product(&own, &g)));
        row += own.rows;
    }
}
