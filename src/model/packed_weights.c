#include "model/packed_weights.h"

#include "model/layers/layers.h"

/* Copies in float32 are twice the size of the weights. With more rows or fewer batches than these,
 * they save too little time for that. */
enum { MOST_FLOAT32_ROWS = 512, LEAST_FLOAT32_BATCHES = 4 };

bool packing_pays(const model_config *c, int64_t batches, int64_t rows) {
    if (c->n_expert > 0)
        rows = rows / c->n_expert * c->n_active_expert;
    if (arithmetic_of(c->precision) != FORMAT_FLOAT32)
        return batches > 1;
    return batches >= LEAST_FLOAT32_BATCHES && rows <= MOST_FLOAT32_ROWS;
}

typedef struct {
    orthic_context *context;
    packing_request request;
    arena memory;
} packer;

/* `problem` has all of w, or a part. */
static void pack_weight(packer *p, const model_parameter *w, const linear_problem *problem,
                        packed_weight *to) {
    if (w->is_trainable && !p->request.of_trainable)
        return;
    const bool is_due = p->memory.base && (w->is_trainable || !to->forward[0].data);
    arena room = {.base = is_due ? p->memory.base : NULL, .used = p->memory.used};
    const packed_weight packed = problem->is_head && head_is_sampled(p->request.config)
                                     ? linear_pack_forward(p->context, problem, 0, &room)
                                     : linear_pack(p->context, problem, &room);
    if (is_due)
        *to = packed;
    p->memory.used = room.used;
}

static linear_problem shape_of(const packer *p, linear_layer layer, orthic_dtype dy_dtype,
                               precision_kind precision) {
    const model_parameter *w = layer.weight;
    return linear_problem_of(layer, 0,
                             typed_rows(NULL, activation_dtype(p->request.config), w->cols),
                             typed_rows(NULL, dy_dtype, w->rows), precision);
}

static void pack_layer(packer *p, linear_layer layer, orthic_dtype dy_dtype,
                       precision_kind precision) {
    const linear_problem problem = shape_of(p, layer, dy_dtype, precision);
    pack_weight(p, layer.weight, &problem, &layer.weight->packed);
}

static void pack_split_qkv(packer *p, linear_layer qkv, packed_weight to[2]) {
    const model_config *c = p->request.config;
    linear_problem whole = shape_of(p, qkv, ORTHIC_FLOAT32, c->precision);
    whole.selected = (output_selection){.outputs = model_q_dim(c), .packed = to};
    for (int i = 0; i < 2; i++) {
        const linear_problem part = selective_part(&whole, i);
        pack_weight(p, qkv.weight, &part, &to[i]);
    }
}

static int64_t pack_all(packer p, const parameter_table *table, packed_weight last_qkv[2]) {
    const model_config *c = p.request.config;
    const block_layers *last = &table->blocks[table->block_count - 1];
    for (const block_layers *b = table->blocks; b <= last; b++) {
        if (b == last && p.request.selects_outputs)
            pack_split_qkv(&p, b->qkv, last_qkv);
        else
            pack_layer(&p, b->qkv, ORTHIC_FLOAT32, c->precision);
        pack_layer(&p, b->attention_out, ORTHIC_FLOAT32, c->precision);
        pack_layer(&p, b->up, activation_dtype(c), c->precision);
        pack_layer(&p, b->down, ORTHIC_FLOAT32, c->precision);
    }
    pack_layer(&p, table->head, ORTHIC_FLOAT32, model_head_precision(c));
    return p.memory.used;
}

int64_t packed_weights_bytes(orthic_context *context, const parameter_table *table,
                             packing_request request) {
    return pack_all((packer){.context = context, .request = request}, table, (packed_weight[2]){0});
}

orthic_status packed_weights_allocate(orthic_context *context, parameter_table *table,
                                      packing_request request, orthic_error *error) {
    const int64_t bytes = packed_weights_bytes(context, table, request);
    table->packed_memory = bytes > 0 ? memory_allocate(bytes) : NULL;
    if (bytes > 0 && !table->packed_memory)
        return OUT_OF_MEMORY(error, bytes, "packed copies of the weights");
    return ORTHIC_OK;
}

void packed_weights_update(orthic_context *context, parameter_table *table,
                           packing_request request) {
    if (table->packed_memory)
        pack_all((packer){.context = context,
                          .request = request,
                          .memory = {.base = table->packed_memory}},
                 table, table->packed_last_qkv);
}

void packed_weights_require(const parameter_table *table) {
    for (model_parameter *p = table->items; p < table->items + table->count; p++)
        for (matrix *copy = p->packed.forward; copy < p->packed.forward + 2; copy++)
            copy->layout.is_required = copy->data != NULL;
}
