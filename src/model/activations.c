#include "model/activations.h"

#include <stdlib.h>

#include "matmul/segments.h"
#include "ops/attention.h"
#include "ops/head_loss.h"

/* The large buffers of a block, in the order of their use. */
enum { KEPT_COUNT = 5 };
static void list_kept(saved_block *block, kept_rows *kept[KEPT_COUNT]) {
    kept[0] = &block->attention_norm.normalized, kept[1] = &block->qkv, kept[2] = &block->attended;
    kept[3] = &block->mlp_norm.normalized, kept[4] = &block->hidden;
}

static saved_block lay_out_block(arena *memory, const model_config *c, int64_t batch,
                                 bool saves_bf16) {
    const int64_t rows = size_mul(batch, c->sequence_length), d = c->model_dim;
    saved_block block = {.attention_norm.normalized.width = d,
                         .mlp_norm.normalized.width = d,
                         .qkv.width = model_qkv_dim(c),
                         .attended.width = model_q_dim(c),
                         .hidden.width = saved_hidden_dim(c),
                         .routes = {rows, batch, c->n_expert, c->n_active_expert, d}};
    kept_rows *kept[KEPT_COUNT];
    list_kept(&block, kept);
    for (int i = 0; i < KEPT_COUNT && !saves_bf16; i++)
        kept[i]->values = arena_floats(memory, rows, kept[i]->width);
    block.attention_norm.scale = arena_floats(memory, rows, 1);
    block.mlp_norm.scale = arena_floats(memory, rows, 1);
    if (architecture_of(c->arch)->has_head_norms)
        block.qk_scale = arena_floats(memory, rows, 2 * c->n_head);
    block.logsumexp = arena_floats(memory, rows, c->n_head);
    routing_lay_out(&block.routes, memory);
    block.experts_out = arena_floats(memory, rows, c->n_active_expert * d);
    return block;
}

/* Gives the block copies of 16 bits, but for the feed-forward half of the last, which nothing
 * overwrites. Both norms compute in `norm`, and all else in `wide`. */
static void lay_out_bf16(arena *memory, saved_block *block, int64_t rows, bool is_last, float *norm,
                         float *wide) {
    kept_rows *kept[KEPT_COUNT];
    list_kept(block, kept);
    for (int i = 0; i < KEPT_COUNT; i++) {
        kept[i]->values = i % 3 == 0 ? norm : wide;
        if (is_last && i >= 3)
            kept[i]->bf16 = NULL;
        else if (memory)
            kept[i]->bf16 = arena_take(memory, size_mul(rows, kept[i]->width), sizeof(uint16_t));
    }
    block->attended.values = wide ? wide + rows * block->qkv.width : NULL;
}

static void lay_out_blocks(arena *memory, transformer *net, int64_t batch) {
    const model_config *c = &net->config;
    const int64_t rows = size_mul(batch, c->sequence_length), d = c->model_dim;
    const bool saves_bf16 = c->precision == PRECISION_BF16 && net->use >= KEEP_FOR_BACKWARD;
    float *norm = arena_floats(memory, saves_bf16 ? rows : 0, d),
          *wide = arena_floats(memory, saves_bf16 ? rows : 0,
                               max_i64(saved_hidden_dim(c), model_qkv_dim(c) + model_q_dim(c)));
    net->blocks = arena_take(memory, c->n_layer, sizeof(saved_block));
    saved_block block = {0};
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const bool has_own = layer == 0 || net->use == KEEP_FOR_BACKWARD,
                   is_last = layer + 1 == c->n_layer;
        if (has_own)
            block = lay_out_block(memory, c, batch, saves_bf16);
        else if (net->use == KEEP_CACHE)
            block.qkv.values = arena_floats(memory, rows, block.qkv.width);
        if (saves_bf16)
            lay_out_bf16(has_own ? memory : NULL, &block, rows, is_last, norm, wide);
        block.input = net->use == KEEP_INPUTS && !is_last ? arena_floats(memory, rows, d) : NULL;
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
    net.cu_seqlens = arena_take(memory, batch + 1, sizeof(int64_t));
    net.positions = arena_take(memory, rows, sizeof(int32_t));
    net.x = arena_floats(memory, rows, d);
    if (!has_fused_activation(c))
        net.derived = arena_floats(memory, rows, max_i64(d, hidden));
    net.sorted = arena_floats(memory, rows, c->n_active_expert * d);
    const bool trains = use >= KEEP_FOR_BACKWARD;
    net.dwide =
        arena_floats(memory, rows, max_i64(d, trains ? max_i64(hidden, model_qkv_dim(c)) : 0));
    net.final_norm = (saved_norm){{net.dwide}, arena_floats(memory, rows, 1)}; /* free until then */
    if (trains) {
        net.dlogits = arena_floats(memory, rows, c->n_expert);
        net.report.counts = arena_take(memory, c->n_layer * c->n_expert, sizeof(double));
        net.d_branch = arena_floats(memory, rows, max_i64(d, model_q_dim(c)));
    }
    if (place)
        *place = net;
    return place;
}

static int64_t scratch_per_thread(const model_config *config) {
    return attention_worker_bytes(config->sequence_length, model_head_dim(config));
}

static int64_t shared_scratch(const model_config *c, int64_t batch) {
    const int64_t rows = size_mul(batch, c->sequence_length),
                  widest = max_i64(saved_hidden_dim(c), model_qkv_dim(c));
    const linear_problem block = {rows, c->model_dim, widest, .precision = c->precision},
                         head = {head_loss_chunk_rows(rows, c->vocab_size), c->model_dim,
                                 c->vocab_size, .precision = model_head_precision(c)};
    return max_i64(attention_shared_bytes(rows, batch, model_kv_heads(c)),
                   max_i64(linear_scratch_bytes(&block), linear_scratch_bytes(&head)));
}

int64_t transformer_bytes(const model_config *config, int64_t batch, transformer_use use,
                          int threads) {
    arena size = {0};
    lay_out(&size, config, batch, use);
    return size_add(size.used,
                    size_add(shared_scratch(config, batch), threads * scratch_per_thread(config)));
}

orthic_status transformer_create(orthic_context *context, const model_config *config, int64_t batch,
                                 transformer_use use, transformer **made, orthic_error *error) {
    TRY(context_reserve_workers(context, scratch_per_thread(config), error));
    TRY(segments_reserve(context, config->n_expert, error));
    TRY(scratch_reserve(&context->scratch, shared_scratch(config, batch), error));
    arena size = {0};
    lay_out(&size, config, batch, use);
    const int64_t bytes = size.used;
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
