#include "ops/linear/linear.h"

#include "matmul/just_in_time.h"
#include "matmul/matmul.h"
#include "matmul/packed.h"
#include "matmul/segments.h"
#include "ops/linear/float8.h"
#include "threads/parallel.h"

enum { MOST_SUM_PARTS = 12, LEAST_PART_DEPTH = 4096, MOST_SPLIT_ELEMENTS = 1 << 20 };

/* The input gradient of a head is a small result of a long sum: too few tiles for many threads. So
 * parts of the sum are products of their own. Their number decides the bits. */
static int sum_parts_of(const linear_problem *layer) {
    if (layer->lengths || size_mul(layer->rows, layer->inputs) > MOST_SPLIT_ELEMENTS ||
        layer->rows <= ROWS_WORTH_PACKING || layer->outputs < 16 * layer->inputs)
        return 1;
    return (int)max_i64(1, min_i64(MOST_SUM_PARTS, layer->outputs / LEAST_PART_DEPTH));
}

int64_t linear_scratch_bytes(const linear_problem *layer, bool for_backward) {
    if (is_float8(layer->precision))
        return linear_float8_scratch_bytes(layer);
    if (!for_backward)
        return 0;
    linear_problem largest = *layer; /* of those with as many rows or fewer that are split */
    largest.rows = min_i64(layer->rows, MOST_SPLIT_ELEMENTS / layer->inputs);
    return (sum_parts_of(&largest) - 1) * largest.rows * layer->inputs * (int64_t)sizeof(float);
}

/* A product whose B is the weight, or its packed copy. */
static void multiply_rows(orthic_context *context, const linear_problem *layer, matmul_problem p,
                          const matrix *packed) {
    if (!layer->lengths) {
        p.b = prefer_packed(context, &p, packed);
        matmul_just_in_time(context, p, layer->packing_room);
        return;
    }
    segments_multiply(context, &(segment_problem){.lengths = layer->lengths,
                                                  .count = layer->groups,
                                                  .k = p.k,
                                                  .n = p.n,
                                                  .left = p.a,
                                                  .right = p.c,
                                                  .stack = p.b,
                                                  .bias = p.bias,
                                                  .packed_stack = *packed,
                                                  .arithmetic = p.arithmetic,
                                                  .epilogue = p.epilogue});
}

void linear_forward(orthic_context *context, const linear_problem *layer, epilogue y_epilogue) {
    if (is_float8(layer->precision)) {
        linear_float8_forward(context, layer, y_epilogue);
        return;
    }
    const matmul_problem whole = linear_output_product(layer, y_epilogue);
    for (int half = 0; half <= layer->is_gated; half++)
        multiply_rows(context, layer,
                      layer->is_gated ? linear_gated_half(layer, whole, half) : whole,
                      &layer->packed.forward[half]);
}

static void multiply_for_weight(orthic_context *context, const linear_problem *layer,
                                matmul_problem p) {
    if (!layer->lengths) {
        matmul(context, p);
        return;
    }
    segments_multiply(context, &(segment_problem){.lengths = layer->lengths,
                                                  .count = layer->groups,
                                                  .k = p.m,
                                                  .n = p.n,
                                                  .left = transposed(p.a),
                                                  .right = p.b,
                                                  .stack = p.c,
                                                  .writes_stack = true,
                                                  .right_gain = p.b_gain,
                                                  .right_bias = p.b_bias,
                                                  .arithmetic = p.arithmetic,
                                                  .epilogue = p.epilogue});
}

typedef struct {
    const kernel_table *kernels;
    const matmul_problem *parts;
    int count;
} parts_job;

static void add_parts(void *argument, int64_t first, int64_t end) {
    const parts_job *job = argument;
    for (int64_t row = first; row < end; row++)
        for (int i = 1; i < job->count; i++)
            job->kernels->add_scaled(matrix_element(&job->parts->c, row, 0),
                                     matrix_element(&job->parts[i].c, row, 0), NULL, job->parts->n);
}

/* Both gradients of a dense layer in one parallel region. */
static void multiply_together(orthic_context *context, const linear_problem *layer,
                              const linear_gradients *g) {
    const bool is_linear = g->dx.dtype == ORTHIC_FLOAT32 && g->dx_epilogue.finish == FINISH_NONE,
               weight_first = layer->outputs <= 4 * layer->rows; /* else its rows divide best */
    const int count = is_linear ? sum_parts_of(layer) : 1;
    matmul_problem list[MOST_SUM_PARTS + 1], *parts = list + (g->dweight && weight_first);
    if (g->dweight)
        list[weight_first ? 0 : count] = linear_weight_product(layer, g);
    parts[0] = linear_input_product(layer, g);
    parts[0].b = prefer_packed(context, parts, &layer->packed.backward);
    if (count == 1 && !g->dweight) {
        matmul_just_in_time(context, parts[0], layer->packing_room);
        return;
    }
    parts[0].sum_parts = count;
    for (int i = 1; i < count; i++) {
        float *room = (float *)context->scratch.data + (i - 1) * layer->rows * layer->inputs;
        parts[i] = parts[0];
        parts[i].sum_part = i, parts[i].c = by_rows(room, layer->inputs);
        parts[i].epilogue = (epilogue){.alpha = g->dx_epilogue.alpha};
    }
    matmul_all(context, list, count + (g->dweight != NULL));
    if (count > 1)
        parallel_spans(
            context, layer->rows, count * layer->inputs, add_parts,
            &(parts_job){.kernels = kernels_of(context), .parts = parts, .count = count});
}

void linear_backward(orthic_context *context, const linear_problem *layer,
                     const linear_gradients *g) {
    if (is_float8(layer->precision)) {
        linear_float8_backward(context, layer, g);
    } else if (!layer->lengths && g->dx.data && g->dx.data != layer->x.data) {
        multiply_together(context, layer, g);
    } else {
        if (g->dx.data)
            multiply_rows(context, layer, linear_input_product(layer, g), &layer->packed.backward);
        if (g->dweight)
            multiply_for_weight(context, layer, linear_weight_product(layer, g));
    }
}

static matrix pack_weight(orthic_context *context, const linear_problem *layer, matmul_problem like,
                          arena *memory) {
    const int64_t count = max_i64(layer->groups, 1);
    void *room = arena_take(memory, packed_b_bytes(context, &like, count), 1);
    return room ? pack_b_ahead(context, &like, count, room) : (matrix){0};
}

packed_weight linear_pack_forward(orthic_context *context, const linear_problem *layer,
                                  int64_t most_depth, arena *memory) {
    packed_weight packed = {0};
    matmul_problem whole = linear_output_product(layer, overwrite());
    whole.most_depth = most_depth;
    for (int half = 0; half <= layer->is_gated; half++)
        packed.forward[half] =
            pack_weight(context, layer,
                        layer->is_gated ? linear_gated_half(layer, whole, half) : whole, memory);
    return packed;
}

packed_weight linear_pack(orthic_context *context, const linear_problem *layer, arena *memory) {
    if (is_float8(layer->precision))
        return (packed_weight){0};
    packed_weight packed = linear_pack_forward(context, layer, 0, memory);
    const linear_gradients like = {.dy = layer->y, .dx = layer->x};
    packed.backward = pack_weight(context, layer, linear_input_product(layer, &like), memory);
    return packed;
}
