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

static void pack_layer(packer *p, linear_layer layer, orthic_dtype dy_dtype,
                       precision_kind precision) {
    model_parameter *w = layer.weight;
    if (w->is_trainable && !p->request.of_trainable)
        return;
    const linear_problem problem =
        linear_problem_of(layer, 0, typed_rows(NULL, activation_dtype(p->request.config), w->cols),
                          typed_rows(NULL, dy_dtype, w->rows), precision);
    if (p->memory.base && (w->is_trainable || !w->packed.forward[0].data)) {
        w->packed = linear_pack(p->context, &problem, &p->memory);
        return;
    }
    arena counted = {.used = p->memory.used};
    linear_pack(p->context, &problem, &counted);
    p->memory.used = counted.used;
}

static int64_t pack_all(packer p, const parameter_table *table) {
    const model_config *c = p.request.config;
    for (const block_layers *b = table->blocks; b < table->blocks + table->block_count; b++) {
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
    return pack_all((packer){.context = context, .request = request}, table);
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
                 table);
}
