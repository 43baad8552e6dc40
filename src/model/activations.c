#include "model/activations.h"

#include <stdlib.h>
#include <string.h>

#include "matmul/just_in_time.h"
#include "matmul/segments.h"
#include "ops/affine_norm.h"
#include "ops/attention/attention.h"
#include "ops/convolution.h"
#include "ops/head/sliced_loss.h"
#include "ops/qk_norm.h"

/* A frozen head has no gradient to add to in each chunk, so short chunks cost little time. */
enum { FROZEN_HEAD_ROWS = 144 };

static bool trains(const transformer_request *r) {
    return r->use == USE_TRAINING || r->use == USE_RECOMPUTE;
}

static bool has_post_norms(const model_config *c) {
    return c->family->tensors.modules[MODULE_ATTENTION_POST_NORM] != NULL;
}

/* The feed-forward has a row for each token and each of its active experts. */
static int64_t hidden_rows(const transformer_request *r) {
    return size_mul(r->rows, max_i64(1, r->config->n_active_expert));
}

/* 0 unless the head goes by slices of the vocabulary. */
static int64_t sliced_rows(const transformer_request *r) {
    const model_config *c = r->config;
    const bool is_sliced = trains(r) ? head_is_sampled(c)
                                     : r->use == USE_EVALUATION && c->vocab_size > SLICE_TOKENS &&
                                           !is_float8(model_head_precision(c));
    return is_sliced ? min_i64(r->rows, SLICED_MOST_ROWS) : 0;
}

/* The rows whose logits all exist at once; 0 if the head goes by slices. */
static int64_t logit_rows(const transformer_request *r) {
    if (r->use == USE_DECODING)
        return r->sequences;
    if (sliced_rows(r) > 0)
        return 0;
    const int64_t rows = head_loss_chunk_rows(r->rows, r->config->vocab_size);
    return r->config->lora.rank > 0 ? min_i64(rows, FROZEN_HEAD_ROWS) : rows;
}

typedef struct {
    void *pointer; /* to a pointer of the workspace, of any type */
    int64_t bytes; /* 0 if this transformer has no use for the buffer */
    unsigned lifetime;
    int64_t start, end; /* once it is placed */
} shared_buffer;

/* Buffers that are all smaller stay in the caches of the cores that use their rows. Sharing memory
 * between different widths would move it from core to core. */
enum { LEAST_SHARING_BYTES = 4 << 20 };

/* `largest` is the workspace's largest buffer. */
static bool may_share(const shared_buffer *a, const shared_buffer *b,
                      const shared_buffer *largest) {
    return !(a->lifetime & b->lifetime) && largest->bytes >= LEAST_SHARING_BYTES;
}

/* Puts a buffer at the lowest start where it meets no earlier one that it may not share with. */
static void place_buffer(shared_buffer *b, const shared_buffer *earlier) {
    const int64_t size = size_mul(ceil_div(b->bytes, CACHE_LINE), CACHE_LINE);
    b->start = 0, b->end = size;
    for (const shared_buffer *other = earlier; other < b;) {
        if (!may_share(other, b, earlier) && other->start < b->end && b->start < other->end)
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
            if (later->bytes > b->bytes) {
                const shared_buffer larger = *later;
                *later = *b, *b = larger;
            }
        place_buffer(b, buffers);
        total = max_i64(total, b->end);
    }
    char *base = arena_take(memory, total, 1);
    for (const shared_buffer *b = buffers; base && b < buffers + count; b++)
        memcpy(b->pointer, &(char *){base + b->start}, sizeof(char *));
}

static workspace lay_out_workspace(arena *memory, const transformer_request *r) {
    const model_config *c = r->config;
    const char *const *modules = c->family->tensors.modules;
    const bool has_gains = modules[MODULE_ATTENTION_NORM] || modules[MODULE_FEED_FORWARD_NORM] ||
                           modules[MODULE_FINAL_NORM];
    const int64_t rows = r->rows, grad_rows = trains(r) ? rows : 0, d = c->model_dim,
                  hidden = max_i64(1, c->n_active_expert) * model_hidden_dim(c),
                  floats = sizeof(float), activations = dtype_bytes(activation_dtype(c));
    const unsigned down_and_up = IN_DOWN_BACKWARD | IN_UP_BACKWARD;
    const linear_problem widest = {
        .rows = hidden_rows(r),
        .outputs = max_i64(max_i64(model_qkv_dim(c), saved_hidden_dim(c)), max_i64(d, c->n_expert)),
        .groups = c->n_expert};
    const linear_problem last_qkv = {
        .rows = r->selects_outputs ? rows : 0, .inputs = d, .selected.outputs = model_q_dim(c)};
    workspace work = {0};
#define BUFFER(name, count, cols, size, phases) \
    {.pointer = &work.name, .bytes = size_mul(count, (cols) * (size)), .lifetime = (phases)}
    shared_buffer buffers[] = {
        BUFFER(norm_output, has_gains ? rows : 0, d, activations,
               IN_ATTENTION | IN_FEED_FORWARD | IN_HEAD),
        BUFFER(d_norm_output, grad_rows, d, floats, IN_HEAD | IN_QKV_BACKWARD | IN_UP_BACKWARD),
        BUFFER(d_convolved, c->conv_kernel_size ? grad_rows : 0, d, floats,
               IN_QKV_BACKWARD | IN_UP_BACKWARD),
        BUFFER(sublayer_output, has_post_norms(c) ? rows : 0, d, floats,
               IN_ATTENTION | IN_FEED_FORWARD | IN_DOWN_BACKWARD | IN_ATTENTION_BACKWARD),
        BUFFER(rotated, has_qk_gains(c) ? rows : 0, qkv_stride(c), activations,
               IN_ATTENTION | IN_ATTENTION_BACKWARD),
        BUFFER(activated, saves_activated(c) ? 0 : rows, hidden, activations,
               IN_FEED_FORWARD | IN_DOWN_BACKWARD),
        BUFFER(d_hidden, saves_activated(c) ? grad_rows : 0, hidden, activations, down_and_up),
        BUFFER(d_attended, grad_rows, model_q_dim(c), floats, IN_ATTENTION_BACKWARD),
        BUFFER(d_qkv, grad_rows, qkv_stride(c), floats, IN_ATTENTION_BACKWARD | IN_QKV_BACKWARD),
        BUFFER(prefix_terms, trains(r) ? r->prefix_rows : 0, 2 * model_kv_dim(c), floats,
               IN_ATTENTION_BACKWARD),
        BUFFER(attended_outputs, r->selects_outputs ? rows : 0, model_q_dim(c), activations,
               IN_ATTENTION | IN_ATTENTION_BACKWARD),
        BUFFER(query_scratch,
               selective_scratch_floats(&last_qkv, MAX_ADAPTED_RANGES * c->lora.rank), 1, floats,
               IN_ATTENTION | IN_QKV_BACKWARD),
        BUFFER(sorted, rows, c->n_active_expert * d, activations, IN_FEED_FORWARD | IN_UP_BACKWARD),
        BUFFER(d_experts_out, grad_rows, c->n_active_expert * d, floats, IN_DOWN_BACKWARD),
        BUFFER(d_router_logits, grad_rows, c->n_expert, floats, down_and_up),
        BUFFER(final_normalized, rows, d, activations, IN_HEAD),
        BUFFER(last_hidden, r->use == USE_DECODING ? r->sequences : 0, d, activations, IN_HEAD),
        BUFFER(logits,
               logit_rows(r) * c->vocab_size + sliced_loss_floats(sliced_rows(r), c->vocab_size), 1,
               floats, IN_HEAD),
        BUFFER(adapter_scratch, adapter_scratch_floats(&widest, c->lora.rank), 1, floats,
               ~(unsigned)IN_HEAD),
    };
#undef BUFFER
    share_memory(memory, buffers, COUNT_OF(buffers));
    return work;
}

static matrix lay_out_matrix(arena *memory, const model_config *c, int64_t rows, int64_t width) {
    const orthic_dtype dtype = activation_dtype(c);
    return typed_rows(arena_take(memory, size_mul(rows, width), dtype_bytes(dtype)), dtype, width);
}

static saved_norm lay_out_post_norm(arena *memory, const transformer_request *r) {
    const int64_t rows = has_post_norms(r->config) ? r->rows : 0;
    saved_norm norm = {.normalized = lay_out_matrix(memory, r->config, rows, r->config->model_dim)};
    norm.scale = arena_floats(memory, rows, 1);
    return norm;
}

static saved_block lay_out_block(arena *memory, const transformer_request *r) {
    const model_config *c = r->config;
    const int64_t rows = r->rows, d = c->model_dim;
    saved_block block = {.routes = {.tokens = rows,
                                    .sequences = r->sequences,
                                    .experts = c->n_expert,
                                    .active = c->n_active_expert,
                                    .normalizes = model_normalizes_gates(c),
                                    .width = d}};
    block.attention_norm.normalized = lay_out_matrix(memory, c, rows, d);
    block.qkv = lay_out_matrix(memory, c, rows, qkv_stride(c));
    block.attended = lay_out_matrix(memory, c, rows, model_q_dim(c));
    block.feed_forward_norm.normalized = lay_out_matrix(memory, c, rows, d);
    block.hidden = lay_out_matrix(memory, c, hidden_rows(r), saved_hidden_dim(c));
    block.attention_norm.scale = arena_floats(memory, rows, 1);
    block.feed_forward_norm.scale = arena_floats(memory, rows, 1);
    block.attention_norm.convolved = lay_out_matrix(memory, c, c->conv_kernel_size ? rows : 0, d);
    block.feed_forward_norm.convolved =
        lay_out_matrix(memory, c, c->conv_kernel_size ? rows : 0, d);
    block.attention_post_norm = lay_out_post_norm(memory, r);
    block.feed_forward_post_norm = lay_out_post_norm(memory, r);
    if (c->family->norms_after_rope || has_qk_gains(c))
        block.qk_scale = arena_floats(memory, rows, c->n_head + model_kv_heads(c));
    block.logsumexp = arena_floats(memory, rows, c->n_head);
    routing_lay_out(&block.routes, memory);
    block.experts_out = arena_floats(memory, rows, c->n_active_expert * d);
    const int64_t ranks = model_adapter_ranks(c);
    block.adapter_hidden = by_rows(arena_floats(memory, hidden_rows(r), ranks), ranks);
    return block;
}

static saved_block *lay_out_blocks(arena *memory, const transformer_request *r) {
    const model_config *c = r->config;
    saved_block *blocks = arena_take(memory, c->n_layer, sizeof *blocks), block = {0};
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const bool is_last = layer + 1 == c->n_layer;
        if (layer == 0 || r->use == USE_TRAINING)
            block = lay_out_block(memory, r);
        block.input = r->use == USE_RECOMPUTE && !is_last
                          ? arena_floats(memory, r->rows, c->model_dim)
                          : NULL;
        block.prefix_kv = lay_out_matrix(memory, c, r->kept_rows, 2 * model_kv_dim(c));
        block.d_prefix_kv = arena_floats(memory, trains(r) ? r->kept_rows : 0, 2 * model_kv_dim(c));
        if (blocks)
            blocks[layer] = block;
    }
    return blocks;
}

/* The transformer itself comes first in its memory. Returns NULL if the arena has no base. */
static transformer *lay_out(arena *memory, const transformer_request *r) {
    const model_config *c = r->config;
    transformer *place = arena_take(memory, 1, sizeof *place),
                net = {.config = *c,
                       .logit_rows = logit_rows(r) + sliced_rows(r),
                       .slices_head = sliced_rows(r) > 0};
    net.work = lay_out_workspace(memory, r);
    net.blocks = lay_out_blocks(memory, r);
    if (!c->family->has_learned_positions)
        net.rotary_table = arena_floats(memory, c->sequence_length, model_head_dim(c));
    if (c->family->allows & ALLOWS_LOCAL_ROPE)
        net.local_rotary_table = arena_floats(memory, c->sequence_length, model_head_dim(c));
    if (trains(r) && c->lora.rank > 0 && may_use_int8(c->precision))
        net.packing_room = arena_take(memory, JUST_IN_TIME_BYTES, 1);
    net.gains = arena_floats(memory, 1, max_i64(c->model_dim, model_qkv_dim(c)));
    net.pool.counts = arena_take(memory, c->n_expert, sizeof *net.pool.counts);
    net.pool.probabilities = arena_take(memory, c->n_expert, sizeof *net.pool.probabilities);
    net.pool.expert_load = arena_floats(memory, 1, c->n_expert);
    net.stream = arena_floats(memory, r->rows, c->model_dim);
    net.ngram_indices =
        arena_take(memory, size_mul(r->rows, model_ngrams_per_token(c)), sizeof(int32_t));
    net.final_norm = (saved_norm){
        .normalized = typed_rows(net.work.final_normalized, activation_dtype(c), c->model_dim),
        .scale = arena_floats(memory, r->rows, 1)};
    net.report.counts = arena_take(memory, c->n_layer * c->n_expert, sizeof *net.report.counts);
    if (place)
        *place = net;
    return place;
}

static int64_t scratch_per_thread(const transformer_request *r) {
    const model_config *c = r->config;
    const int64_t head_dim = model_head_dim(c),
                  of_attention =
                      r->use == USE_DECODING
                          ? paged_attention_worker_bytes(c->n_head / model_kv_heads(c), head_dim)
                          : attention_worker_bytes(head_dim, may_use_int8(c->precision));
    return max_i64(
        max_i64(of_attention, rotary_worker_bytes(c->n_head + model_kv_heads(c), head_dim)),
        max_i64(affine_norm_worker_bytes(c->model_dim),
                qk_norm_worker_bytes(model_q_dim(c) + model_kv_dim(c))));
}

enum { LINEAR_SHAPES = 5 };

/* The sizes of a block's linear layers. With experts, `rows` is the most that one has. */
static linear_problem linear_shape(const transformer_request *r, int index) {
    const model_config *c = r->config;
    const int64_t d = c->model_dim, sides[LINEAR_SHAPES][2] = {{d, model_qkv_dim(c)},
                                                               {model_q_dim(c), d},
                                                               {d, c->n_expert},
                                                               {d, saved_hidden_dim(c)},
                                                               {model_hidden_dim(c), d}};
    return (linear_problem){.rows = r->rows,
                            .inputs = sides[index][0],
                            .outputs = sides[index][1],
                            .precision = c->precision};
}

static int64_t shared_scratch(const transformer_request *r) {
    const model_config *c = r->config;
    const int64_t d = c->model_dim;
    const linear_problem head = {.rows = logit_rows(r),
                                 .inputs = d,
                                 .outputs = c->vocab_size,
                                 .precision = model_head_precision(c)};
    int64_t bytes = trains(r)
                        ? max_i64(attention_shared_bytes(r->rows, r->sequences, model_kv_heads(c)),
                                  affine_norm_shared_bytes(r->rows, d))
                        : 0;
    if (trains(r))
        bytes = max_i64(bytes, convolution_shared_bytes(r->rows, d, c->conv_kernel_size));
    if (trains(r) && has_qk_gains(c))
        bytes = max_i64(bytes, qk_norm_shared_bytes(r->rows, model_q_dim(c) + model_kv_dim(c)));
    for (int i = 0; i < LINEAR_SHAPES; i++) {
        const linear_problem layer = linear_shape(r, i);
        bytes = max_i64(bytes, linear_scratch_bytes(&layer, trains(r)));
        if (trains(r) && c->lora.rank > 0)
            bytes = max_i64(bytes, adapter_shared_bytes(&layer, c->lora.rank));
    }
    return max_i64(bytes, linear_scratch_bytes(&head, trains(r)));
}

int64_t transformer_bytes(const transformer_request *request, int threads) {
    arena size = {0};
    lay_out(&size, request);
    return size_add(size.used,
                    size_add(shared_scratch(request), threads * scratch_per_thread(request)));
}

orthic_status transformer_create(orthic_context *context, const transformer_request *request,
                                 const parameter_table *parameters, transformer **made,
                                 orthic_error *error) {
    const model_config *c = request->config;
    TRY(context_reserve_workers(context, scratch_per_thread(request), error));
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
    if (net->local_rotary_table)
        rotary_fill_table(net->local_rotary_table, c->sequence_length, model_head_dim(c),
                          model_local_rope(c), c->family->turns_clockwise);
    return ORTHIC_OK;
}

void transformer_destroy(transformer *net) { free(net); }
