/* Each block is x += attention(norm(x)), then x += down(relu(up(norm(x)))^2). The residual stream x
 * and its gradient are updated in place: a norm's backward pass needs only the norm's output. */
#include "model/transformer.h"

#include <stdlib.h>
#include <string.h>

#include "model/mixture.h"
#include "ops/attention.h"
#include "ops/embedding.h"
#include "ops/head_loss.h"
#include "ops/norm.h"
#include "ops/rotary.h"
#include "ops/segments.h"

#define NORM_EPSILON 0x1p-23f
#define ROTARY_BASE 10000.0

/* Shapes are per token; d is the model's width, h the hidden one, and a the active experts or 1. */
typedef struct {
    float *y;     /* [d] */
    float *scale; /* [1] */
} saved_norm;

typedef struct {
    saved_norm attention_norm, mlp_norm;
    float *qkv;         /* [3 d], q and k after rotary and their norm */
    float *qk_scale;    /* [2 heads] */
    float *attended;    /* [d] */
    float *log_sum;     /* [heads] */
    float *hidden;      /* [a h], after the activation */
    routing routes;     /* of a mixture, like the next */
    float *experts_out; /* [a d] */
} saved_block;

struct transformer {
    orthic_context *context;
    model_config config;
    saved_block *blocks;
    saved_norm final_norm;
    float *rotary_table, *logits;
    float *x;       /* [d]: the residual stream, and in the backward pass its gradient */
    float *dnarrow; /* [d] */
    float *dwide;   /* [a h], or [3 d] if that is more */
    /* Of a mixture. */
    float *sorted;  /* [a d] */
    float *dlogits; /* [experts] */
    expert_report report;
};

static saved_norm lay_out_norm(arena *memory, int64_t rows, int64_t width) {
    float *y = arena_floats(memory, rows, width);
    return (saved_norm){y, arena_floats(memory, rows, 1)};
}

/* The transformer itself comes first in its memory. Returns NULL if the arena has no base. */
static transformer *lay_out(arena *memory, const model_config *config, int64_t batch,
                            transformer_use use) {
    const int64_t rows = size_mul(batch, config->sequence_length), d = config->model_dim,
                  wide = max_i64(1, config->n_active_expert) * model_hidden_dim(config);
    transformer *place = arena_take(memory, 1, sizeof(transformer)), net = {.config = *config};
    net.blocks = arena_take(memory, config->n_layer, sizeof(saved_block));
    saved_block block = {0};
    for (int64_t layer = 0; layer < config->n_layer; layer++) {
        if (layer == 0 || use != KEEP_NOTHING)
            block.qkv = arena_floats(memory, rows, 3 * d);
        if (layer == 0 || use == KEEP_FOR_BACKWARD) {
            block.attention_norm = lay_out_norm(memory, rows, d);
            block.qk_scale = arena_floats(memory, rows, 2 * config->n_head);
            block.attended = arena_floats(memory, rows, d);
            block.log_sum = arena_floats(memory, rows, config->n_head);
            block.mlp_norm = lay_out_norm(memory, rows, d);
            block.hidden = arena_floats(memory, rows, wide);
            block.routes = (routing){batch, config->sequence_length, config->n_expert,
                                     config->n_active_expert, d};
            routing_lay_out(&block.routes, memory);
            block.experts_out = arena_floats(memory, rows, config->n_active_expert * d);
        }
        if (net.blocks)
            net.blocks[layer] = block;
    }
    net.final_norm = lay_out_norm(memory, rows, d);
    net.rotary_table = arena_floats(memory, config->sequence_length, d / config->n_head);
    net.logits =
        arena_floats(memory, use == KEEP_CACHE ? 1 : head_loss_chunk_rows(rows, config->vocab_size),
                     config->vocab_size);
    net.x = arena_floats(memory, rows, d);
    net.sorted = arena_floats(memory, rows, config->n_active_expert * d);
    if (use == KEEP_FOR_BACKWARD) {
        net.dlogits = arena_floats(memory, rows, config->n_expert);
        net.report.counts = arena_take(memory, config->n_layer * config->n_expert, sizeof(int64_t));
        net.dnarrow = arena_floats(memory, rows, d);
        net.dwide = arena_floats(memory, rows, max_i64(wide, 3 * d));
    }
    if (place)
        *place = net;
    return place;
}

static int64_t scratch_per_thread(const model_config *config) {
    return attention_scratch_bytes(config->sequence_length, config->model_dim / config->n_head);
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
    rotary_fill_table(net->rotary_table, config->sequence_length,
                      config->model_dim / config->n_head, ROTARY_BASE);
    return ORTHIC_OK;
}

void transformer_destroy(transformer *net) { free(net); }

/* One pass over `sequences` runs of `length` new tokens, after `known` tokens in the cache. */
typedef struct {
    transformer *net;
    const float *weights;
    float *grads;
    bool accumulate;
    float balance_weight;
    bool forgets; /* all layers use the buffers of the first, which stay in cache */
    int64_t sequences, length, known, rows;
} pass;

static const saved_block *saved_of(const pass *p, int64_t layer) {
    return &p->net->blocks[p->forgets ? 0 : layer];
}

static norm_problem norm_of(const pass *p, saved_norm saved) {
    const model_config *c = &p->net->config;
    return (norm_problem){{.rows = p->rows,
                           .width = c->model_dim,
                           .centered = c->norm == NORM_LAYER,
                           .epsilon = NORM_EPSILON,
                           .scale = saved.scale}};
}

static void norm_of_stream(const pass *p, saved_norm saved) {
    norm_problem norm = norm_of(p, saved);
    norm.all.at[NORM_X] = (strided_rows){p->net->x, norm.all.width};
    norm.all.at[NORM_Y] = (strided_rows){saved.y, norm.all.width};
    norm_run(p->net->context, &norm);
}

/* From dnarrow, the gradient of the norm's output, to the stream's gradient. */
static void norm_of_stream_backward(const pass *p, saved_norm saved, bool accumulate) {
    norm_problem norm = norm_of(p, saved);
    norm.all.at[NORM_X] = (strided_rows){saved.y, norm.all.width};
    norm.all.at[NORM_DY] = (strided_rows){p->net->dnarrow, norm.all.width};
    norm.all.at[NORM_DSUM] = (strided_rows){accumulate ? p->net->x : NULL, norm.all.width};
    norm.all.at[NORM_DX] = (strided_rows){p->net->x, norm.all.width};
    norm_run(p->net->context, &norm);
}

/* The operations of a block, described once for both passes. */
typedef struct {
    linear_problem qkv, out, up, down;
    rotary_problem rotary;
    attention_problem attention;
} block_steps;

static block_steps steps_of(const pass *p, int64_t layer) {
    const model_config *c = &p->net->config;
    const saved_block *saved = saved_of(p, layer);
    const int64_t d = c->model_dim, hidden = model_hidden_dim(c), head_size = d / c->n_head;
    float *new_qkv = saved->qkv + p->known * 3 * d;
    return (block_steps){
        .qkv = {p->rows, d, 3 * d, saved->attention_norm.y,
                p->weights + model_block_offset(c, layer, BLOCK_Q)},
        .out = {p->rows, d, d, saved->attended,
                p->weights + model_block_offset(c, layer, BLOCK_ATTENTION_OUT)},
        .up = {p->rows, d, hidden, saved->mlp_norm.y,
               p->weights + model_block_offset(c, layer, BLOCK_UP)},
        .down = {p->rows, hidden, d, saved->hidden,
                 p->weights + model_block_offset(c, layer, BLOCK_DOWN)},
        .rotary = {.rows = p->rows,
                   .length = p->length,
                   .first_position = p->known,
                   .heads = 2 * c->n_head,
                   .head_size = head_size,
                   .stride = 3 * d,
                   .table = p->net->rotary_table,
                   .x = new_qkv,
                   .scale = saved->qk_scale,
                   .epsilon = NORM_EPSILON},
        .attention = {.batch = p->sequences,
                      .heads = c->n_head,
                      .head_size = head_size,
                      .queries = p->length,
                      .keys = p->known + p->length,
                      .q = new_qkv,
                      .k = saved->qkv + d,
                      .v = saved->qkv + 2 * d,
                      .qkv_stride = 3 * d,
                      .out = saved->attended,
                      .log_sum = saved->log_sum},
    };
}

static mixture_tensors experts_in(const pass *p, const float *all, int64_t layer) {
    const model_config *c = &p->net->config;
    float *base = (float *)all;
    return (mixture_tensors){base + model_block_offset(c, layer, BLOCK_ROUTER),
                             base + model_block_offset(c, layer, BLOCK_UP),
                             base + model_block_offset(c, layer, BLOCK_DOWN)};
}

static mixture mixture_of(const pass *p, int64_t layer) {
    const saved_block *saved = saved_of(p, layer);
    mixture m = {saved->routes,
                 model_hidden_dim(&p->net->config),
                 experts_in(p, p->weights, layer),
                 saved->mlp_norm.y,
                 saved->hidden,
                 saved->experts_out,
                 p->net->sorted};
    m.routes.sequences = p->sequences, m.routes.length = p->length;
    return m;
}

static void experts_forward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const mixture m = mixture_of(p, layer);
    const double balance = mixture_forward(net->context, &m, net->x);
    if (!p->grads)
        return;
    net->report.balance += balance * (double)p->length;
    for (int64_t e = 0; e < m.routes.experts; e++)
        net->report.counts[layer * m.routes.experts + e] += m.routes.lengths[e];
}

static void experts_backward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const mixture m = mixture_of(p, layer);
    mixture_backward(net->context, &m,
                     &(mixture_gradients){net->x, p->balance_weight, experts_in(p, p->grads, layer),
                                          p->accumulate, net->dnarrow, net->dwide, net->dlogits});
}

static void block_forward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const saved_block *saved = saved_of(p, layer);
    const block_steps steps = steps_of(p, layer);
    const epilogue add_to_stream = add_to(net->x, net->config.model_dim);

    norm_of_stream(p, saved->attention_norm);
    linear_forward(net->context, steps.qkv, steps.rotary.x, overwrite());
    rotary_forward(net->context, &steps.rotary);
    attention_forward(net->context, &steps.attention);
    linear_forward(net->context, steps.out, net->x, add_to_stream);

    norm_of_stream(p, saved->mlp_norm);
    if (net->config.n_expert > 0) {
        experts_forward(p, layer);
        return;
    }
    linear_forward(net->context, steps.up, saved->hidden,
                   (epilogue){.alpha = 1, .finish = FINISH_RELU2});
    linear_forward(net->context, steps.down, net->x, add_to_stream);
}

static void layer_backward(const pass *p, linear_problem layer, const float *dy, float *dx,
                           epilogue dx_epilogue) {
    linear_backward(p->net->context, layer, dy, p->grads + (layer.weight - p->weights),
                    p->accumulate, dx, dx_epilogue);
}

static void block_backward(const pass *p, int64_t layer) {
    transformer *net = p->net;
    const saved_block *saved = saved_of(p, layer);
    const block_steps steps = steps_of(p, layer);
    const int64_t d = net->config.model_dim;

    if (net->config.n_expert > 0) {
        experts_backward(p, layer);
    } else {
        layer_backward(
            p, steps.down, net->x, net->dwide,
            (epilogue){.alpha = 1, .finish = FINISH_RELU2_GRADIENT, .saved = saved->hidden});
        layer_backward(p, steps.up, net->dwide, net->dnarrow, overwrite());
    }
    norm_of_stream_backward(p, saved->mlp_norm, true);

    float *dqkv = net->dwide;
    layer_backward(p, steps.out, net->x, net->dnarrow, overwrite());
    attention_backward(net->context, &steps.attention,
                       &(attention_gradients){net->dnarrow, dqkv, dqkv + d, dqkv + 2 * d});
    rotary_backward(net->context, &steps.rotary, dqkv);
    layer_backward(p, steps.qkv, dqkv, net->dnarrow, overwrite());
    norm_of_stream_backward(p, saved->attention_norm, true);
}

static embedding_problem lookup_of(const pass *p, const int32_t *tokens) {
    return (embedding_problem){p->rows, p->net->config.vocab_size, p->net->config.model_dim,
                               tokens};
}

/* Runs everything before the head, and returns the head. */
static linear_problem forward(const pass *p, const int32_t *tokens) {
    transformer *net = p->net;
    const model_config *c = &net->config;
    const embedding_problem lookup = lookup_of(p, tokens);
    embedding_forward(net->context, &lookup, p->weights, net->x);
    for (int64_t layer = 0; layer < c->n_layer; layer++)
        block_forward(p, layer);
    norm_of_stream(p, net->final_norm);
    return (linear_problem){p->rows, c->model_dim, c->vocab_size, net->final_norm.y,
                            p->weights + model_head_offset(c)};
}

static pass pass_over(transformer *net, const float *weights, const token_batch *batch) {
    return (pass){.net = net,
                  .weights = weights,
                  .sequences = batch->sequences,
                  .length = batch->length,
                  .rows = batch->sequences * batch->length};
}

double transformer_loss(transformer *net, const float *weights, const token_batch *batch) {
    pass p = pass_over(net, weights, batch);
    p.forgets = true;
    return head_loss(net->context, &(head_loss_problem){.head = forward(&p, batch->inputs),
                                                        .targets = batch->targets,
                                                        .logits = net->logits});
}

double transformer_gradients(transformer *net, const float *weights, const token_batch *batch,
                             float weight, float *grads, bool accumulate) {
    pass p = pass_over(net, weights, batch);
    p.grads = grads, p.accumulate = accumulate, p.balance_weight = weight * batch->balance_weight;
    if (!accumulate) {
        net->report.balance = 0;
        memset(net->report.counts, 0,
               (size_t)(net->config.n_layer * net->config.n_expert) * sizeof(int64_t));
    }
    double loss = head_loss(net->context, &(head_loss_problem){
                                              .head = forward(&p, batch->inputs),
                                              .targets = batch->targets,
                                              .logits = net->logits,
                                              .gradient_weight = weight,
                                              .dx = net->dnarrow,
                                              .dweight = grads + model_head_offset(&net->config),
                                              .accumulate = accumulate,
                                          });
    norm_of_stream_backward(&p, net->final_norm, false);
    for (int64_t layer = net->config.n_layer - 1; layer >= 0; layer--)
        block_backward(&p, layer);
    const embedding_problem lookup = lookup_of(&p, batch->inputs);
    embedding_backward(net->context, &lookup, net->x, grads, accumulate);
    return loss;
}

expert_report transformer_expert_report(const transformer *net) { return net->report; }

float *transformer_extend(transformer *net, const float *weights, const int32_t *tokens,
                          int64_t known, int64_t count) {
    const pass p = {.net = net,
                    .weights = weights,
                    .sequences = 1,
                    .length = count,
                    .known = known,
                    .rows = count};
    linear_problem head = forward(&p, tokens);
    head.x += (count - 1) * head.inputs;
    head.rows = 1;
    linear_forward(net->context, head, net->logits, overwrite());
    return net->logits;
}
