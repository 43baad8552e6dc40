#include "model/activations.h"

#include <stdlib.h>
#include <string.h>

#include "matmul/segments.h"
#include "ops/attention.h"
#include "ops/head_loss.h"

static bool trains(const transformer_request *r) {
    return r->use == USE_TRAINING || r->use == USE_RECOMPUTE;
}

static bool saves_bf16(const transformer_request *r) {
    return trains(r) && r->config->precision == PRECISION_BF16;
}

static int64_t logit_rows(const transformer_request *r) {
    return r->use == USE_DECODING ? r->sequences
                                  : head_loss_chunk_rows(r->rows, r->config->vocab_size);
}

typedef struct {
    float **pointer;
    int64_t rows, width; /* either is 0 if this transformer has no use for the buffer */
    unsigned lifetime;
    int64_t start, end; /* in floats, once it is placed */
} shared_buffer;

/* Puts a buffer at the lowest start where it meets no earlier one that lives at the same time. */
static void place_buffer(shared_buffer *b, const shared_buffer *earlier) {
    const int64_t size = size_mul(ceil_div(size_mul(b->rows, b->width), LINE_FLOATS), LINE_FLOATS);
    b->start = 0, b->end = size;
    for (const shared_buffer *other = earlier; other < b;) {
        if ((other->lifetime & b->lifetime) && other->start < b->end && b->start < other->end)
            b->start = other->end, b->end = size_add(other->end, size), other = earlier;
        else
            other++;
    }
}

/* First fit, from the largest buffer to the smallest. */
static void share_memory(arena *memory, shared_buffer *buffers, int64_t count) {
    int64_t total = 0;
    for (shared_buffer *b = buffers; b < buffers + count; b++) {
        for (shared_buffer *later = b + 1; later < buffers + count; later++)
            if (size_mul(later->rows, later->width) > size_mul(b->rows, b->width)) {
                const shared_buffer larger = *later;
                *later = *b, *b = larger;
            }
        place_buffer(b, buffers);
        total = max_i64(total, b->end);
    }
    float *base = arena_floats(memory, 1, total);
    for (const shared_buffer *b = buffers; base && b < buffers + count; b++)
        *b->pointer = base + b->start;
}

static workspace lay_out_workspace(arena *memory, const transformer_request *r) {
    const model_config *c = r->config;
    const char *const *modules = c->family->tensors.modules;
    const bool has_gains = modules[MODULE_ATTENTION_NORM] || modules[MODULE_FEED_FORWARD_NORM] ||
                           modules[MODULE_FINAL_NORM];
    const int64_t rows = r->rows, grad_rows = trains(r) ? rows : 0,
                  bf16_rows = saves_bf16(r) ? rows : 0, d = c->model_dim,
                  hidden = max_i64(1, c->n_active_expert) * model_hidden_dim(c);
    /* A mixture's backward pass is one call, which spans both phases. */
    const unsigned down_and_up = IN_DOWN_BACKWARD | IN_UP_BACKWARD,
                   norms_backward =
                       IN_HEAD | IN_QKV_BACKWARD | (c->n_expert ? down_and_up : IN_UP_BACKWARD);
    /* The last block's feed-forward is not saved in bf16, so its values outlast the head. */
    const unsigned through_head = IN_FEED_FORWARD | IN_HEAD | down_and_up;
    workspace work = {0};
#define BUFFER(name, count, cols, phases) \
    {.pointer = &work.name, .rows = (count), .width = (cols), .lifetime = (phases)}
    shared_buffer buffers[] = {
        BUFFER(norm_output, has_gains ? rows : 0, d,
               IN_ATTENTION | IN_FEED_FORWARD | norms_backward),
        BUFFER(d_norm_output, grad_rows, d, norms_backward),
        BUFFER(activated, has_fused_activation(c) ? 0 : rows, hidden,
               IN_FEED_FORWARD | IN_DOWN_BACKWARD),
        BUFFER(d_hidden, grad_rows, hidden, down_and_up),
        BUFFER(d_attended, grad_rows, model_q_dim(c), IN_ATTENTION_BACKWARD),
        BUFFER(d_qkv, grad_rows, model_qkv_dim(c), IN_ATTENTION_BACKWARD | IN_QKV_BACKWARD),
        BUFFER(sorted, rows, c->n_active_expert * d, IN_FEED_FORWARD | down_and_up),
        BUFFER(d_router_logits, grad_rows, c->n_expert, down_and_up),
        BUFFER(final_normalized, rows, d, IN_HEAD),
        BUFFER(last_hidden, r->use == USE_DECODING ? r->sequences : 0, d, IN_HEAD),
        BUFFER(logits, logit_rows(r), c->vocab_size, IN_HEAD),
        BUFFER(attention_normalized, bf16_rows, d, IN_ATTENTION | IN_QKV_BACKWARD),
        BUFFER(qkv, bf16_rows, model_qkv_dim(c), IN_ATTENTION | IN_ATTENTION_BACKWARD),
        BUFFER(attended, bf16_rows, model_q_dim(c), IN_ATTENTION | IN_ATTENTION_BACKWARD),
        BUFFER(feed_forward_normalized, bf16_rows, d, through_head),
        BUFFER(hidden, bf16_rows, saved_hidden_dim(c), through_head),
    };
#undef BUFFER
    share_memory(memory, buffers, COUNT_OF(buffers));
    return work;
}

/* With bf16 the values are `working`, and have a copy if `needs_copy`. */
static saved_rows lay_out_rows(arena *memory, const transformer_request *r, int64_t width,
                               float *working, bool needs_copy) {
    saved_rows rows = {.values = working, .width = width};
    if (!saves_bf16(r))
        rows.values = arena_floats(memory, r->rows, width);
    else if (needs_copy)
        rows.bf16 = arena_take(memory, size_mul(r->rows, width), sizeof *rows.bf16);
    return rows;
}

static saved_block lay_out_block(arena *memory, const transformer_request *r, const workspace *work,
                                 bool is_last) {
    const model_config *c = r->config;
    const int64_t rows = r->rows, d = c->model_dim;
    saved_block block = {.routes = {.tokens = rows,
                                    .sequences = r->sequences,
                                    .experts = c->n_expert,
                                    .active = c->n_active_expert,
                                    .width = d}};
    block.attention_norm.normalized = lay_out_rows(memory, r, d, work->attention_normalized, true);
    block.qkv = lay_out_rows(memory, r, model_qkv_dim(c), work->qkv, true);
    block.attended = lay_out_rows(memory, r, model_q_dim(c), work->attended, true);
    block.feed_forward_norm.normalized =
        lay_out_rows(memory, r, d, work->feed_forward_normalized, !is_last);
    block.hidden = lay_out_rows(memory, r, saved_hidden_dim(c), work->hidden, !is_last);
    block.attention_norm.scale = arena_floats(memory, rows, 1);
    block.feed_forward_norm.scale = arena_floats(memory, rows, 1);
    if (c->family->has_qk_norm)
        block.qk_scale = arena_floats(memory, rows, c->n_head + model_kv_heads(c));
    block.logsumexp = arena_floats(memory, rows, c->n_head);
    routing_lay_out(&block.routes, memory);
    block.experts_out = arena_floats(memory, rows, c->n_active_expert * d);
    return block;
}

static saved_block *lay_out_blocks(arena *memory, const transformer_request *r,
                                   const workspace *work) {
    const model_config *c = r->config;
    saved_block *blocks = arena_take(memory, c->n_layer, sizeof *blocks), block = {0};
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const bool is_last = layer + 1 == c->n_layer;
        if (layer == 0 || r->use == USE_TRAINING)
            block = lay_out_block(memory, r, work, is_last);
        else if (is_last)
            block.feed_forward_norm.normalized.bf16 = block.hidden.bf16 = NULL;
        block.input = r->use == USE_RECOMPUTE && !is_last
                          ? arena_floats(memory, r->rows, c->model_dim)
                          : NULL;
        if (blocks)
            blocks[layer] = block;
    }
    return blocks;
}

/* The transformer itself comes first in its memory. Returns NULL if the arena has no base. */
static transformer *lay_out(arena *memory, const transformer_request *r) {
    const model_config *c = r->config;
    transformer *place = arena_take(memory, 1, sizeof *place), net = {.config = *c};
    net.work = lay_out_workspace(memory, r);
    net.blocks = lay_out_blocks(memory, r, &net.work);
    if (!c->family->has_learned_positions)
        net.rotary_table = arena_floats(memory, c->sequence_length, model_head_dim(c));
    net.stream = arena_floats(memory, r->rows, c->model_dim);
    net.final_norm =
        (saved_norm){.normalized = {.values = net.work.final_normalized, .width = c->model_dim},
                     .scale = arena_floats(memory, r->rows, 1)};
    net.report.counts = arena_take(memory, c->n_layer * c->n_expert, sizeof *net.report.counts);
    if (place)
        *place = net;
    return place;
}

static int64_t scratch_per_thread(const model_config *config) {
    return attention_worker_bytes(config->sequence_length, model_head_dim(config));
}

static int64_t shared_scratch(const transformer_request *r) {
    const model_config *c = r->config;
    const linear_problem block = {.rows = r->rows,
                                  .inputs = c->model_dim,
                                  .outputs = max_i64(saved_hidden_dim(c), model_qkv_dim(c)),
                                  .precision = c->precision},
                         head = {.rows = logit_rows(r),
                                 .inputs = c->model_dim,
                                 .outputs = c->vocab_size,
                                 .precision = model_head_precision(c)};
    const int64_t attention =
        trains(r) ? attention_shared_bytes(r->rows, r->sequences, model_kv_heads(c)) : 0;
    return max_i64(attention, max_i64(linear_scratch_bytes(&block), linear_scratch_bytes(&head)));
}

int64_t transformer_bytes(const transformer_request *request, int threads) {
    arena size = {0};
    lay_out(&size, request);
    return size_add(size.used, size_add(shared_scratch(request),
                                        threads * scratch_per_thread(request->config)));
}

orthic_status transformer_create(orthic_context *context, const transformer_request *request,
                                 const parameter_table *parameters, transformer **made,
                                 orthic_error *error) {
    const model_config *c = request->config;
    TRY(context_reserve_workers(context, scratch_per_thread(c), error));
    TRY(segments_reserve(context, c->n_expert, error));
    TRY(scratch_reserve(&context->scratch, shared_scratch(request), error));
    arena size = {0};
    lay_out(&size, request);
    arena memory = {.base = memory_allocate(size.used)};
    transformer *net = *made = lay_out(&memory, request);
    if (!net)
        return OUT_OF_MEMORY(error, size.used, "the activations");
    net->context = context, net->parameters = parameters;
    memset(net->report.counts, 0, (size_t)(c->n_layer * c->n_expert) * sizeof *net->report.counts);
    if (net->rotary_table)
        rotary_fill_table(net->rotary_table, c->sequence_length, model_head_dim(c), model_rope(c),
                          c->family->turns_clockwise);
    return ORTHIC_OK;
}

void transformer_destroy(transformer *net) { free(net); }
