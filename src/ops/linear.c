#include "ops/linear.h"

#include "matmul/float8.h"

typedef enum { OUTPUT, INPUT_GRADIENT, WEIGHT_GRADIENT } product_role;

/* The float8 copy of an operand, with room for any of the layer's. */
typedef struct {
    uint8_t *codes;
    float *scales;
} float8_room;

static float8_room take_room(const linear_problem *p, arena *memory) {
    const int64_t side = max_i64(p->inputs, p->outputs);
    uint8_t *codes =
        arena_take(memory, max_i64(size_mul(p->rows, side), p->inputs * p->outputs), 1);
    return (float8_room){codes, arena_floats(memory, 1, max_i64(p->rows, side))};
}

int64_t linear_scratch_bytes(const linear_problem *problem) {
    arena size = {0};
    for (int i = 0; i < 2 && is_float8(problem->precision); i++)
        take_room(problem, &size);
    return size.used;
}

typedef struct {
    orthic_dtype dtype;
    bool is_rowwise, powers_of_two;
    bool is_done; /* the room holds it */
} cast_rule;

/* `x` is [lines, depth], and dense. */
static matrix cast(orthic_context *context, matrix x, int64_t lines, int64_t depth, cast_rule rule,
                   float8_room room) {
    const bool along = x.col == 1 && x.row == depth;
    const int64_t cols = along ? depth : lines;
    const float8_cast job = {along ? lines : depth,
                             cols,
                             (float *)x.data,
                             cols,
                             rule.dtype,
                             room.codes,
                             cols,
                             !rule.is_rowwise ? SCALE_ALL
                             : along          ? SCALE_ROWS
                                              : SCALE_COLUMNS,
                             room.scales};
    if (!rule.is_done) {
        float8_find_scales(context, &job, rule.powers_of_two);
        float8_encode(context, &job);
    }
    return (matrix){.data = room.codes,
                    .row = x.row,
                    .col = x.col,
                    .dtype = rule.dtype,
                    .has_many_scales = rule.is_rowwise,
                    .scales = room.scales};
}

/* torchao's recipes. In both gradients the left operand is dy, and the input's comes first. */
static void multiply_in_float8(orthic_context *context, const linear_problem *layer,
                               product_role role, matmul_problem p) {
    const bool is_rowwise = layer->precision != PRECISION_FLOAT8_TENSORWISE,
               is_mixed = layer->precision == PRECISION_FLOAT8_ROWWISE_WITH_GW_HP;
    arena memory = {context->scratch.data, 0};
    if (layer->rows > 0 && !(is_mixed && role == WEIGHT_GRADIENT)) {
        const cast_rule left = {is_rowwise || role == OUTPUT ? ORTHIC_FLOAT8_E4M3
                                                             : ORTHIC_FLOAT8_E5M2,
                                is_rowwise, is_rowwise, !is_rowwise && role == WEIGHT_GRADIENT},
                        right = {ORTHIC_FLOAT8_E4M3,
                                 is_rowwise && !(is_mixed && role == INPUT_GRADIENT), is_rowwise};
        p.a = cast(context, p.a, p.m, p.k, left, take_room(layer, &memory));
        p.b =
            transposed(cast(context, transposed(p.b), p.n, p.k, right, take_room(layer, &memory)));
    }
    matmul(context, p);
}

void linear_forward(orthic_context *context, linear_problem problem, float *y,
                    epilogue y_epilogue) {
    const matmul_problem product = {
        .m = problem.rows,
        .n = problem.outputs,
        .k = problem.inputs,
        .a = by_rows(problem.x, problem.inputs),
        .b = transposed(by_rows(problem.weight, problem.inputs)),
        .c = by_rows(y, problem.outputs),
        .epilogue = y_epilogue,
        .bias = by_rows(problem.bias, 0),
        .arithmetic = arithmetic_of(problem.precision),
    };
    if (is_float8(problem.precision))
        multiply_in_float8(context, &problem, OUTPUT, product);
    else
        matmul(context, product);
}

void linear_backward(orthic_context *context, linear_problem problem, const float *dy,
                     float *dweight, bool accumulate, float *dx, epilogue dx_epilogue) {
    const matmul_problem of_weight = {
        .m = problem.outputs,
        .n = problem.inputs,
        .k = problem.rows,
        .a = transposed(by_rows(dy, problem.outputs)),
        .b = by_rows(problem.x, problem.inputs),
        .c = by_rows(dweight, problem.inputs),
        .epilogue = accumulate ? add_to(dweight, problem.inputs) : overwrite(),
        .arithmetic = arithmetic_of(problem.precision),
    };
    const matmul_problem of_input = {
        .m = problem.rows,
        .n = problem.inputs,
        .k = problem.outputs,
        .a = by_rows(dy, problem.outputs),
        .b = by_rows(problem.weight, problem.inputs),
        .c = by_rows(dx, problem.inputs),
        .epilogue = dx_epilogue,
        .arithmetic = arithmetic_of(problem.precision),
    };
    if (is_float8(problem.precision)) {
        multiply_in_float8(context, &problem, INPUT_GRADIENT, of_input);
        if (dweight)
            multiply_in_float8(context, &problem, WEIGHT_GRADIENT, of_weight);
        return;
    }
    bool weight_first =
        dweight && problem.outputs <= 4 * problem.rows; /* else its many rows divide best */
    matmul_problem both[] = {weight_first ? of_weight : of_input,
                             weight_first ? of_input : of_weight};
    matmul_all(context, both, dweight ? COUNT_OF(both) : 1);
}
