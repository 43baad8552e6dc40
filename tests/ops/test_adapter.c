/* An adapted layer must be the layer whose weight is W + scale B A, which is built in float64. */
#include <math.h>

#include "matmul/segments.h"
#include "ops/linear/adapter.h"
#include "support/arrays.h"

enum { GROUPS = 3, MOST_ROWS = 75 };
static const int64_t group_lengths[GROUPS] = {5, 0, 70};

typedef struct {
    int64_t rows, inputs, outputs, rank, count;
    output_range ranges[MAX_ADAPTED_RANGES];
    bool is_grouped;
} adapter_shape;

typedef struct {
    linear_problem layer;
    linear_adapter adapter;
    int64_t a_count, b_count;
} adapter_case;

static float *random_weights(int64_t count, int64_t inputs) {
    float *values = random_floats(count);
    for (int64_t i = 0; i < count; i++)
        values[i] /= sqrtf((float)inputs);
    return values;
}

static matrix rows_of(const float *values, int64_t rows, int64_t cols, orthic_dtype dtype) {
    return typed_rows(converted(values, rows * cols, dtype), dtype, cols);
}

static adapter_case random_case(const adapter_shape *s, precision_kind precision) {
    const orthic_dtype dtype = precision == PRECISION_BF16 ? ORTHIC_BFLOAT16 : ORTHIC_FLOAT32;
    const int64_t groups = s->is_grouped ? GROUPS : 1, ranks = s->count * s->rank;
    adapter_case c = {.a_count = groups * ranks * s->inputs};
    for (int64_t i = 0; i < s->count; i++)
        c.b_count += groups * s->ranges[i].size * s->rank;
    c.layer = (linear_problem){
        .rows = s->rows,
        .inputs = s->inputs,
        .outputs = s->outputs,
        .x = rows_of(random_floats(s->rows * s->inputs), s->rows, s->inputs, dtype),
        .y = rows_of(filled_floats(s->rows * s->outputs, NAN), s->rows, s->outputs, dtype),
        .weight = by_rows(random_weights(groups * s->outputs * s->inputs, s->inputs), s->inputs),
        .precision = precision,
        .lengths = s->is_grouped ? group_lengths : NULL,
        .groups = groups};
    c.layer.weight.step = s->outputs * s->inputs;
    c.adapter = (linear_adapter){
        .ranges = s->ranges,
        .count = s->count,
        .rank = s->rank,
        .scale = 1.5f,
        .a = random_weights(c.a_count, s->inputs),
        .b = random_weights(c.b_count, s->rank),
        .hidden = by_rows(filled_floats(extent(s->rows, ranks, ranks + 3), NAN), ranks + 3),
        .scratch = filled_floats(adapter_scratch_floats(&c.layer, s->rank), NAN)};
    assert_ok(segments_reserve(context, groups, &error));
    assert_ok(scratch_reserve(&context->scratch, linear_scratch_bytes(&c.layer, true), &error));
    assert_ok(scratch_reserve(&context->scratch, adapter_shared_bytes(&c.layer, s->rank), &error));
    return c;
}

/* The inputs as float32, and the results, which start from their addends. */
typedef struct {
    const float *x, *dy;
    double *y, *dx, *da, *db;
} reference;

/* Adds what element [out, in] of the merged weight gives for one row. */
static void add_element(const adapter_case *c, const reference *r, int64_t row, int64_t group,
                        int64_t out, int64_t in) {
    const linear_problem *l = &c->layer;
    const linear_adapter *lora = &c->adapter;
    const double x = r->x[row * l->inputs + in], dy = r->dy[row * l->outputs + out];
    double w = ((const float *)l->weight.data)[(group * l->outputs + out) * l->inputs + in];
    int64_t b_at = group * c->b_count / l->groups;
    for (int64_t i = 0; i < lora->count; b_at += lora->ranges[i++].size * lora->rank) {
        const int64_t own = out - lora->ranges[i].first;
        for (int64_t j = 0; own >= 0 && own < lora->ranges[i].size && j < lora->rank; j++) {
            const int64_t a = ((group * lora->count + i) * lora->rank + j) * l->inputs + in,
                          b = b_at + own * lora->rank + j;
            w += (double)lora->scale * lora->b[b] * lora->a[a];
            r->da[a] += lora->scale * dy * x * lora->b[b],
                r->db[b] += lora->scale * dy * x * lora->a[a];
        }
    }
    r->y[row * l->outputs + out] += w * x, r->dx[row * l->inputs + in] += w * dy;
}

static void add_reference(const adapter_case *c, const reference *r) {
    const linear_problem *l = &c->layer;
    for (int64_t group = 0, row = 0; group < l->groups; group++)
        for (const int64_t end = row + (l->lengths ? l->lengths[group] : l->rows); row < end; row++)
            for (int64_t i = 0; i < l->outputs * l->inputs; i++)
                add_element(c, r, row, group, i / l->inputs, i % l->inputs);
}

/* If `adds`, all four results have an addend. */
static void check(const adapter_shape *s, precision_kind precision, bool adds, double tolerance) {
    const adapter_case c = random_case(s, precision);
    const orthic_dtype dtype = c.layer.x.dtype;
    const int64_t x_count = s->rows * s->inputs, y_count = s->rows * s->outputs;
    const float *y_addend = random_floats(y_count), *dx_addend = random_floats(x_count);
    const adapter_gradients own = {.da = random_floats(c.a_count), .db = random_floats(c.b_count)};
    const linear_gradients g = {.dy = rows_of(random_floats(y_count), s->rows, s->outputs, dtype),
                                .dx =
                                    rows_of(filled_floats(x_count, NAN), s->rows, s->inputs, dtype),
                                .dx_epilogue = adds ? add_to(dx_addend, s->inputs) : overwrite(),
                                .accumulate = adds};
    if (is_float8(precision)) { /* so that rounding hides no error */
        round_to_four_bits(c.layer.x.data, x_count, -2);
        round_to_four_bits(g.dy.data, y_count, -2);
        round_to_four_bits(c.layer.weight.data, c.layer.groups * c.layer.weight.step, -5);
    }
    const reference r = {.x = as_floats(c.layer.x.data, x_count, dtype),
                         .dy = as_floats(g.dy.data, y_count, dtype),
                         .y = adds ? widened(y_addend, y_count) : zero_doubles(y_count),
                         .dx = adds ? widened(dx_addend, x_count) : zero_doubles(x_count),
                         .da = adds ? widened(own.da, c.a_count) : zero_doubles(c.a_count),
                         .db = adds ? widened(own.db, c.b_count) : zero_doubles(c.b_count)};
    add_reference(&c, &r);

    adapted_forward(context, &c.layer, &c.adapter,
                    adds ? add_to(y_addend, s->outputs) : overwrite());
    adapted_backward(context, &c.layer, &c.adapter, &g, own);
    assert_close(as_floats(c.layer.y.data, y_count, dtype), r.y, y_count, tolerance);
    assert_close(as_floats(g.dx.data, x_count, dtype), r.dx, x_count, tolerance);
    assert_close(own.da, r.da, c.a_count, 5e-6);
    assert_close(own.db, r.db, c.b_count, 5e-6);
    release_arrays();
}

KERNEL_TEST(both_passes_match_the_merged_weight_in_float64) {
    static const adapter_shape shapes[] = {
        {.rows = 1, .inputs = 37, .outputs = 50, .rank = 1, .count = 1, .ranges = {{0, 50}}},
        {.rows = 9,
         .inputs = 40,
         .outputs = 90,
         .rank = 16,
         .count = 2,
         .ranges = {{0, 50}, {70, 20}}},
        {.rows = 50, .inputs = 23, .outputs = 90, .rank = 33, .count = 1, .ranges = {{50, 20}}},
        {.rows = MOST_ROWS,
         .inputs = 19,
         .outputs = 70,
         .rank = 5,
         .count = 3,
         .ranges = {{0, 30}, {30, 7}, {40, 20}},
         .is_grouped = true},
    };
    for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
        check(&shapes[i / 2], PRECISION_FP32, i % 2, 5e-6);
        check(&shapes[i / 2], PRECISION_INT16, i % 2, 1e-3);
        check(&shapes[i / 2], PRECISION_BF16, i % 2, 1e-2);
        check(&shapes[i / 2], PRECISION_FLOAT8_ROWWISE, i % 2, 5e-6);
        check(&shapes[i / 2], PRECISION_MXFP8, i % 2, 5e-6);
    }
}

/* The first sum has several blocks, and that of the second's dx is split into parts. */
KERNEL_TEST(long_sums_take_the_term_once) {
    static const adapter_shape shapes[] = {
        {.rows = 20, .inputs = 1100, .outputs = 13, .rank = 2, .count = 1, .ranges = {{0, 13}}},
        {.rows = 20, .inputs = 3, .outputs = 8200, .rank = 2, .count = 1, .ranges = {{0, 8200}}},
    };
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        check(&shapes[i], PRECISION_FP32, true, 5e-6);
        check(&shapes[i], PRECISION_BF16, true, 1e-2);
    }
}
