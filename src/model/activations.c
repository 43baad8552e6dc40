#include "model/activations.h"

#include <stdlib.h>

#include "ops/attention.h"
#include "ops/head_loss.h"
#include "ops/segments.h"

static saved_norm lay_out_norm(arena *memory, int64_t rows, int64_t width) {
    float *normalized = arena_floats(memory, rows, width);
    return (saved_norm){normalized, arena_floats(memory, rows, 1)};
}

static void lay_out_blocks(arena *memory, transformer *net, int64_t batch) {
    const model_config *c = &net->config;
    const int64_t rows = size_mul(batch, c->sequence_length), d = c->model_dim;
    net->blocks = arena_take(memory, c->n_layer, sizeof(saved_block));
    saved_block block = {0};
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const bool has_own = layer == 0 || net->use == KEEP_FOR_BACKWARD;
        block.input = net->use == KEEP_INPUTS && layer + 1 < c->n_layer
                          ? arena_floats(memory, rows, d)
                          : NULL;
        if (has_own || net->use == KEEP_CACHE)
            block.qkv = arena_floats(memory, rows, model_qkv_dim(c));
        if (has_own) {
            block.attention_norm = lay_out_norm(memory, rows, d);
            block.qk_scale = architecture_of(c->arch)->has_head_norms
                                 ? arena_floats(memory, rows, 2 * c->n_head)
                                 : NULL;
            block.attended = arena_floats(memory, rows, model_q_dim(c));
            block.log_sum = arena_floats(memory, rows, c->n_head);
            block.mlp_norm = lay_out_norm(memory, rows, d);
            block.hidden = arena_floats(memory, rows, saved_hidden_dim(c));
            block.routes = (routing){batch, c->sequence_length, c->n_expert, c->n_active_expert, d};
            routing_lay_out(&block.routes, memory);
            block.experts_out = arena_floats(memory, rows, c->n_active_expert * d);
        }
        if (net->blocks)
            net->blocks[layer] = block;
    }
}

/* The transformer itself comes first in its memory. Returns NULL if the arena has no base. */
static transformer *lay_out(arena *memory, const model_config *c, int64_t batch,
                            transformer_use use) {
    const int64_t rows = size_mul(batch, c->sequence_length), d = c->model_dim,
                  hidden = max_i64(1, c->n_active_expert) * model_hidden_dim(c);
    transformer *place = arena_take(memory, 1, sizeof(transformer)), net = {NULL, *c, use};
    lay_out_blocks(memory, &net, batch);
    if (!architecture_of(c->arch)->has_positions)
        net.rotary_table = arena_floats(memory, c->sequence_length, model_head_dim(c));
    net.logits = arena_floats(
        memory, use == KEEP_CACHE ? 1 : head_loss_chunk_rows(rows, c->vocab_size), c->vocab_size);
    net.x = arena_floats(memory, rows, d);
    if (!has_fused_activation(c))
        net.derived = arena_floats(memory, rows, max_i64(d, hidden));
    net.sorted = arena_floats(memory, rows, c->n_active_expert * d);
    const bool trains = use >= KEEP_FOR_BACKWARD;
    net.dwide =
        arena_floats(memory, rows, max_i64(d, trains ? max_i64(hidden, model_qkv_dim(c)) : 0));
    net.final_norm = (saved_norm){net.dwide, arena_floats(memory, rows, 1)}; /* free until then */
    if (trains) {
        net.dlogits = arena_floats(memory, rows, c->n_expert);
        net.report.counts = arena_take(memory, c->n_layer * c->n_expert, sizeof(int64_t));
        net.dnarrow = arena_floats(memory, rows, max_i64(d, model_q_dim(c)));
    }
    if (place)
        *place = net;
    return place;
}

static int64_t scratch_per_thread(const model_config *config) {
    return attention_scratch_bytes(config->sequence_length, model_head_dim(config));
}

int64_t transformer_bytes(const model_config *config, int64_t batch, transformer_use use,
                          int threads) {
    arena size = {0};
    lay_out(&size, config, batch, use);
    return size_add(size.used, threads * scratch_per_thread(config));
}

orthic_status transformer_create(orthic_context *context, const model_config *config, int64_t batch,
                                 transformer_use use, transformer **made, orthic_error *error) {
    TRY(context_reserve_workers(context, scratch_per_thread(config), error));
    TRY(segments_reserve(context, config->n_expert, false, error));
    int64_t bytes = transformer_bytes(config, batch, use, 0);
    arena memory = {memory_allocate(bytes), 0};
    transformer *net = *made = lay_out(&memory, config, batch, use);
    if (!net)
        return OUT_OF_MEMORY(error, bytes, "the activations");
    net->context = context;
    if (net->rotary_table)
        rotary_fill_table(net->rotary_table, config->sequence_length, model_head_dim(config),
                          model_rope(config), architecture_of(config->arch)->turns_clockwise);
    return ORTHIC_OK;
}

void transformer_destroy(transformer *net) { free(net); }
