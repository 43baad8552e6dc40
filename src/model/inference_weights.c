#include "model/inference_weights.h"

#include "model/layers/layers.h"
#include "model/packed_weights.h"

/* Each block of the sum has its own scales, so shallow blocks round less than training's do. */
enum { INT8_DEPTH = 320 };

precision_kind inference_precision(const orthic_context *context, precision_kind request) {
    if (request == PRECISION_AUTO)
        return microkernel_of(context, FORMAT_INT8)->speedup > 1 ? PRECISION_INT8 : PRECISION_FP32;
    return request == PRECISION_BF16 && !multiplies_bf16(context) ? PRECISION_INT16 : request;
}

/* The copy of a tied head, or of the one weight that exists twice for a moment. */
int64_t inference_weights_extra_bytes(const model_config *c) {
    const int64_t up = max_i64(1, c->n_expert) * saved_hidden_dim(c);
    return size_mul(max_i64(c->vocab_size, max_i64(up, model_qkv_dim(c))),
                    c->model_dim * (int64_t)sizeof(float));
}

static void pack_layer(orthic_context *context, linear_layer layer, precision_kind precision,
                       arena *memory) {
    model_parameter *w = layer.weight;
    if (!w)
        return;
    const linear_problem problem =
        linear_problem_of(layer, 0, by_rows(NULL, w->cols), by_rows(NULL, w->rows), precision);
    w->packed = linear_pack_forward(context, &problem, precision == PRECISION_INT8 ? INT8_DEPTH : 0,
                                    memory);
    if (memory->base && w->parts[0].module != MODULE_EMBEDDING)
        memory_discard(w->data, parameter_bytes(w));
}

/* In the order of a pass, which then reads the memory from start to end. */
static int64_t pack_all(orthic_context *context, const parameter_table *table,
                        precision_kind precision, arena memory) {
    for (const block_layers *b = table->blocks; b < table->blocks + table->block_count; b++) {
        pack_layer(context, b->qkv, precision, &memory);
        pack_layer(context, b->attention_out, precision, &memory);
        pack_layer(context, b->router, PRECISION_FP32, &memory);
        pack_layer(context, b->up, precision, &memory);
        pack_layer(context, b->down, precision, &memory);
    }
    pack_layer(context, table->head, precision, &memory);
    return memory.used;
}

orthic_status inference_weights_pack(orthic_context *context, parameter_table *table,
                                     precision_kind precision, orthic_error *error) {
    const int64_t bytes = pack_all(context, table, precision, (arena){0});
    table->packed_memory = memory_allocate(bytes);
    if (!table->packed_memory)
        return OUT_OF_MEMORY(error, bytes, "the packed weights");
    pack_all(context, table, precision, (arena){.base = table->packed_memory});
    packed_weights_require(table);
    return ORTHIC_OK;
}
