#include "model/parameters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor.h"
#include "threads/parallel.h"

/* Lists a model's parameters. While the table has no items, it only counts them. */
typedef struct {
    const model_config *config;
    parameter_table *table;
    int64_t layer; /* that is being listed, or NO_LAYER */
    int64_t size;  /* of the parameters so far */
    int64_t ranks; /* of the block's adapters so far */
} builder;

const char *parameter_suffix(parameter_kind kind) {
    static const char *const suffixes[] = {[PARAMETER_WEIGHT] = "weight",
                                           [PARAMETER_BIAS] = "bias",
                                           [PARAMETER_LORA_A] = "lora_A.weight",
                                           [PARAMETER_LORA_B] = "lora_B.weight"};
    return suffixes[kind];
}

static model_parameter *add(builder *b, const char *name, model_parameter p) {
    parameter_table *table = b->table;
    p.dtype = ORTHIC_FLOAT32, p.layer = b->layer, p.first_tensor = table->tensor_count;
    for (; p.part_count < MAX_PARTS && p.parts[p.part_count].rows > 0; p.part_count++)
        p.rows += p.parts[p.part_count].rows;
    table->count++, table->tensor_count += p.stack * p.part_count;
    b->size += parameter_size(&p);
    if (!table->items)
        return NULL;
    const char *suffix = parameter_suffix(p.kind);
    if (p.layer == NO_LAYER)
        snprintf(p.name, sizeof p.name, "%s.%s", name, suffix);
    else
        snprintf(p.name, sizeof p.name, "blocks.%u.%s.%s", (unsigned short)p.layer, name, suffix);
    table->items[table->count - 1] = p;
    return &table->items[table->count - 1];
}

static model_parameter weight_of(module_kind module, int64_t rows, int64_t cols, tensor_role role) {
    return (model_parameter){
        .stack = 1, .cols = cols, .role = role, .parts = {{.module = module, .rows = rows}}};
}

static model_parameter bias_of(model_parameter weight) {
    weight.cols = 1, weight.role = ROLE_VECTOR, weight.kind = PARAMETER_BIAS;
    return weight;
}

static norm_layer add_norm(builder *b, const char *name, module_kind module) {
    const model_family *family = b->config->family;
    const model_parameter gain = weight_of(module, b->config->model_dim, 1, ROLE_VECTOR);
    norm_layer norm = {0};
    if (!family->tensors.modules[module])
        return norm;
    norm.gain = add(b, name, gain);
    norm.bias = family->has_biases ? add(b, name, bias_of(gain)) : NULL;
    return norm;
}

static model_parameter *add_conv(builder *b, const char *name, module_kind module) {
    const model_config *c = b->config;
    return c->conv_kernel_size > 0
               ? add(b, name, weight_of(module, c->conv_kernel_size, c->model_dim, ROLE_VECTOR))
               : NULL;
}

static model_parameter *add_table(builder *b, const char *name, model_parameter table) {
    table.is_sparse = b->config->sparse_embeddings && table.role == ROLE_EMBEDDING;
    return table.parts[0].rows > 0 ? add(b, name, table) : NULL;
}

static model_parameter *add_qk_gain(builder *b, const char *name, module_kind module,
                                    int64_t whole_width) {
    const model_family *family = b->config->family;
    const int64_t width = family->qk_norms_span_heads ? whole_width : model_head_dim(b->config);
    return family->tensors.modules[module] ? add(b, name, weight_of(module, width, 1, ROLE_VECTOR))
                                           : NULL;
}

static layer_adapter add_adapter(builder *b, const char *name, model_parameter weight) {
    const lora_config *lora = &b->config->lora;
    /* PEFT gives one adapter to what is stored as one tensor. */
    if (weight.parts[0].module == MODULE_Q && b->config->family->tensors.joins_qkv)
        weight = weight_of(MODULE_Q, model_qkv_dim(b->config), weight.cols, weight.role);
    model_parameter down = {.kind = PARAMETER_LORA_A,
                            .stack = weight.stack,
                            .cols = weight.cols,
                            .role = ROLE_MATRIX},
                    up = {.kind = PARAMETER_LORA_B,
                          .stack = weight.stack,
                          .cols = lora->rank,
                          .role = ROLE_MATRIX};
    layer_adapter adapter = {.column = b->ranks};
    int64_t count = 0, outputs = 0;
    for (int64_t i = 0; i < MAX_PARTS; outputs += weight.parts[i++].rows) {
        const parameter_part part = weight.parts[i];
        if (lora->rank == 0 || part.rows == 0 || !(lora->targets & 1U << part.module))
            continue;
        down.parts[count] = (parameter_part){.module = part.module, .rows = lora->rank};
        up.parts[count] = part;
        adapter.ranges[count++] = (output_range){.first = outputs, .size = part.rows};
    }
    if (count == 0)
        return adapter;
    b->ranks += count * lora->rank;
    adapter.a = add(b, name, down), adapter.b = add(b, name, up);
    return adapter;
}

static model_parameter qkv_of(const model_config *c) {
    model_parameter qkv = weight_of(MODULE_Q, model_q_dim(c), c->model_dim, ROLE_MATRIX);
    qkv.parts[1] = (parameter_part){.module = MODULE_K, .rows = model_kv_dim(c)};
    qkv.parts[2] = (parameter_part){.module = MODULE_V, .rows = model_kv_dim(c)};
    return qkv;
}

static model_parameter up_of(const model_config *c) {
    model_parameter up = weight_of(c->n_expert ? MODULE_EXPERT_UP : MODULE_UP, model_hidden_dim(c),
                                   c->model_dim, ROLE_MATRIX);
    up.stack = max_i64(1, c->n_expert);
    if (c->family->is_gated)
        up.parts[1] = up.parts[0],
        up.parts[0].module = c->n_expert ? MODULE_EXPERT_GATE : MODULE_GATE;
    return up;
}

static model_parameter down_of(const model_config *c) {
    model_parameter down = weight_of(c->n_expert ? MODULE_EXPERT_DOWN : MODULE_DOWN, c->model_dim,
                                     model_hidden_dim(c), ROLE_MATRIX);
    down.stack = max_i64(1, c->n_expert);
    return down;
}

/* Stored runs depend on the order: the matrices, their biases, the norms, and the adapters. */
static block_layers add_block(builder *b) {
    const model_config *c = b->config;
    const model_parameter qkv = qkv_of(c), up = up_of(c), down = down_of(c),
                          out = weight_of(MODULE_ATTENTION_OUT, c->model_dim, model_q_dim(c),
                                          ROLE_MATRIX),
                          router = weight_of(MODULE_ROUTER, c->n_expert, c->model_dim, ROLE_MATRIX);
    block_layers block = {0};
    block.qkv.weight = add(b, "qkv", qkv);
    block.attention_out.weight = add(b, "attention_out", out);
    if (c->n_expert)
        block.router.weight = add(b, "router", router);
    block.up.weight = add(b, "up", up);
    block.down.weight = add(b, "down", down);
    if (model_has_attention_bias(c) || c->family->has_qkv_bias)
        block.qkv.bias = add(b, "qkv", bias_of(qkv));
    if (model_has_attention_bias(c))
        block.attention_out.bias = add(b, "attention_out", bias_of(out));
    if (model_has_mlp_bias(c)) {
        block.up.bias = add(b, "up", bias_of(up));
        block.down.bias = add(b, "down", bias_of(down));
    }
    block.attention_norm = add_norm(b, "attention_norm", MODULE_ATTENTION_NORM);
    block.feed_forward_norm = add_norm(b, "feed_forward_norm", MODULE_FEED_FORWARD_NORM);
    block.attention_post_norm = add_norm(b, "attention_post_norm", MODULE_ATTENTION_POST_NORM);
    block.feed_forward_post_norm =
        add_norm(b, "feed_forward_post_norm", MODULE_FEED_FORWARD_POST_NORM);
    block.q_gain = add_qk_gain(b, "q_norm", MODULE_Q_NORM, model_q_dim(c));
    block.k_gain = add_qk_gain(b, "k_norm", MODULE_K_NORM, model_kv_dim(c));
    block.attention_norm.conv = add_conv(b, "attention_conv", MODULE_ATTENTION_CONV);
    block.feed_forward_norm.conv = add_conv(b, "feed_forward_conv", MODULE_FEED_FORWARD_CONV);
    b->ranks = 0;
    block.qkv.adapter = add_adapter(b, "qkv", qkv);
    block.attention_out.adapter = add_adapter(b, "attention_out", out);
    block.router.adapter = add_adapter(b, "router", router);
    block.up.adapter = add_adapter(b, "up", up);
    block.down.adapter = add_adapter(b, "down", down);
    return block;
}

int64_t model_adapter_ranks(const model_config *config) {
    builder b = {.config = config, .table = &(parameter_table){0}};
    add_block(&b);
    return b.ranks;
}

static int64_t value_embedding_rows(const model_config *c) {
    return c->value_embeddings ? c->n_layer * c->vocab_size : 0;
}

int64_t model_extra_table_size(const model_config *c) {
    return model_ngram_rows(c) * c->model_dim + value_embedding_rows(c) * model_kv_dim(c);
}

/* Returns the number of weights. */
static int64_t list_parameters(const model_config *c, parameter_table *table) {
    builder b = {.config = c, .table = table, .layer = NO_LAYER};
    const tensor_role role = c->tie_word_embeddings ? ROLE_HEAD : ROLE_EMBEDDING;
    const int64_t d = c->model_dim;
    table->count = table->tensor_count = 0;
    table->embedding =
        add_table(&b, "embedding", weight_of(MODULE_EMBEDDING, c->vocab_size, d, role));
    table->ngrams =
        add_table(&b, "ngrams", weight_of(MODULE_NGRAMS, model_ngram_rows(c), d, ROLE_EMBEDDING));
    table->value_embeddings = add_table(&b, "value_embeddings",
                                        weight_of(MODULE_VALUE_EMBEDDINGS, value_embedding_rows(c),
                                                  model_kv_dim(c), ROLE_EMBEDDING));
    if (c->family->has_learned_positions)
        table->positions =
            add(&b, "positions", weight_of(MODULE_POSITIONS, model_max_positions(c), d, role));
    for (b.layer = 0; b.layer < c->n_layer; b.layer++) {
        const block_layers block = add_block(&b);
        if (table->blocks)
            table->blocks[b.layer] = block;
    }
    b.layer = NO_LAYER;
    table->final_norm = add_norm(&b, "final_norm", MODULE_FINAL_NORM);
    table->head.weight = c->tie_word_embeddings
                             ? table->embedding
                             : add(&b, "head", weight_of(MODULE_HEAD, c->vocab_size, d, ROLE_HEAD));
    return b.size;
}

int64_t model_parameter_count(const model_config *config) {
    return list_parameters(config, &(parameter_table){0});
}

orthic_status parameter_table_create(const model_config *config, parameter_table *table,
                                     orthic_error *error) {
    *table = (parameter_table){.family = config->family, .block_count = config->n_layer};
    if (config->lora.rank > 0 && model_adapter_ranks(config) == 0)
        return FAIL(error, ORTHIC_INVALID,
                    "lora_targets names no linear layer in this model's blocks");
    list_parameters(config, table);
    table->items = calloc((size_t)table->count, sizeof *table->items);
    table->blocks = calloc((size_t)table->block_count, sizeof *table->blocks);
    if (!table->items || !table->blocks) {
        parameter_table_destroy(table);
        return FAIL(error, ORTHIC_NO_MEMORY, "no memory for the list of tensors");
    }
    list_parameters(config, table);
    return ORTHIC_OK;
}

void parameter_table_destroy(parameter_table *table) {
    free(table->items);
    free(table->blocks);
    free(table->memory);
    free(table->packed_memory);
    *table = (parameter_table){0};
}

static bool trains(const model_parameter *p) { return p && p->is_trainable; }
static bool linear_trains(linear_layer l) {
    return trains(l.weight) || trains(l.bias) || trains(l.adapter.a) || trains(l.adapter.b);
}
static bool norm_trains(norm_layer n) { return trains(n.gain) || trains(n.bias) || trains(n.conv); }

static void propagate_requires_grad(parameter_table *table) {
    bool any = trains(table->embedding) || trains(table->positions) || trains(table->ngrams);
    for (block_layers *b = table->blocks; b < table->blocks + table->block_count; b++) {
        b->requires_grad.input = any;
        b->requires_grad.attention_norm = any |= norm_trains(b->attention_norm);
        b->requires_grad.qkv = any |= linear_trains(b->qkv) || trains(b->q_gain) ||
                                      trains(b->k_gain) || trains(table->value_embeddings);
        b->requires_grad.middle = any |=
            linear_trains(b->attention_out) || norm_trains(b->attention_post_norm);
        b->requires_grad.feed_forward_norm = any |= norm_trains(b->feed_forward_norm);
        b->requires_grad.hidden = any |= linear_trains(b->router) || linear_trains(b->up);
        b->requires_grad.output = any |=
            linear_trains(b->down) || norm_trains(b->feed_forward_post_norm);
    }
}

void parameter_table_set_trainable(parameter_table *table, parameter_filter *filter, void *user) {
    table->trainable_size = 0;
    for (int64_t i = 0, layer = NO_LAYER; i < table->count; layer = table->items[i++].layer) {
        model_parameter *p = &table->items[i];
        p->is_trainable = !filter || filter(p, user);
        p->offset = table->trainable_size;
        table->trainable_size += p->is_trainable ? parameter_size(p) : 0;
        if (p->layer == NO_LAYER)
            continue;
        if (p->layer != layer)
            table->blocks[p->layer].grads_start = p->offset;
        table->blocks[p->layer].grads_end = table->trainable_size;
    }
    propagate_requires_grad(table);
}

static bool accept_none(const model_parameter *p, void *user) {
    (void)p, (void)user;
    return false;
}

void parameter_table_freeze(parameter_table *table) {
    parameter_table_set_trainable(table, accept_none, NULL);
}

/* An arena without a base leaves the items as they are, so a copy of a live table can be sized. */
void parameter_table_lay_out(parameter_table *table, arena *memory) {
    table->weights = arena_floats(memory, 1, table->trainable_size);
    table->grads = arena_floats(memory, 1, table->trainable_size);
    for (model_parameter *p = table->items; p < table->items + table->count; p++) {
        void *frozen = arena_take(memory, p->is_trainable ? 0 : parameter_bytes(p), 1);
        const bool has_flags = p->is_trainable && p->is_sparse;
        uint8_t *touched = arena_take(memory, has_flags ? p->rows : 0, 1);
        if (!memory->base)
            continue;
        p->touched = has_flags ? memset(touched, 0, (size_t)p->rows) : NULL;
        p->data = p->is_trainable ? table->weights + p->offset : frozen;
        p->grad = p->is_trainable ? table->grads + p->offset : NULL;
    }
}

orthic_status parameter_table_allocate(orthic_context *context, parameter_table *table,
                                       orthic_error *error) {
    arena size = {0};
    parameter_table_lay_out(table, &size);
    table->memory = memory_allocate(size.used);
    if (!table->memory)
        return OUT_OF_MEMORY(error, size.used, "the weights");
    parallel_first_touch(context, table->memory, size.used);
    parameter_table_lay_out(table, &(arena){.base = table->memory});
    return ORTHIC_OK;
}

void parameter_table_make_gradients_dense(const parameter_table *table) {
    for (const model_parameter *p = table->items; p < table->items + table->count; p++)
        for (int64_t row = 0; p->touched && row < p->rows; p->touched[row++] = true)
            if (!p->touched[row])
                memset(p->grad + row * p->cols, 0, (size_t)p->cols * sizeof *p->grad);
}

double model_flops_per_token(const model_config *c) {
    model_config plain = *c;
    plain.lora.rank = 0;
    const int64_t idle = c->n_layer * (c->n_expert - c->n_active_expert) *
                         (2 + c->family->is_gated) * model_hidden_dim(c),
                  looked_up = (c->tie_word_embeddings ? 0 : c->vocab_size) +
                              (c->family->has_learned_positions ? model_max_positions(c) : 0);
    int64_t keys = 0;
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const int64_t window = model_layer_options(c, layer).window;
        keys += window ? min_i64(window, c->sequence_length) : c->sequence_length;
    }
    return 6 * (double)(model_parameter_count(&plain) - model_extra_table_size(c) -
                        (looked_up + idle) * c->model_dim) +
           12.0 * (double)(keys * model_q_dim(c));
}
