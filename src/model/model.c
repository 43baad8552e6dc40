#include "model/model.h"

#include <math.h>
#include <stdio.h>

#include "base/random.h"
#include "threads/parallel.h"

/* By architecture; NULL where it has no such tensor. GPT-2's files join q, k and v. */
// clang-format off
static const char *const names[TENSOR_KINDS][ARCH_COUNT] = {
    [TENSOR_EMBEDDING] = {"transformer.wte", "model.embed_tokens", "transformer.wte"},
    [TENSOR_POSITIONS] = {NULL, NULL, "transformer.wpe"},
    [BLOCK_Q] = {"attn.c_q", "self_attn.q_proj", "attn.c_attn"},
    [BLOCK_K] = {"attn.c_k", "self_attn.k_proj", "attn.c_attn.k"},
    [BLOCK_V] = {"attn.c_v", "self_attn.v_proj", "attn.c_attn.v"},
    [BLOCK_ATTENTION_OUT] = {"attn.c_proj", "self_attn.o_proj", "attn.c_proj"},
    [BLOCK_ROUTER] = {"mlp.router", NULL, NULL},
    [BLOCK_GATE] = {NULL, "mlp.gate_proj", NULL},
    [BLOCK_UP] = {"mlp.c_fc", "mlp.up_proj", "mlp.c_fc"},
    [BLOCK_DOWN] = {"mlp.c_proj", "mlp.down_proj", "mlp.c_proj"},
    [BLOCK_ATTENTION_GAIN] = {NULL, "input_layernorm", "ln_1"},
    [BLOCK_MLP_GAIN] = {NULL, "post_attention_layernorm", "ln_2"},
    [TENSOR_FINAL_GAIN] = {NULL, "model.norm", "transformer.ln_f"},
    [TENSOR_HEAD] = {"lm_head", "lm_head", "lm_head"},
};
// clang-format on
static const char *const block_names[ARCH_COUNT] = {"transformer.h", "model.layers",
                                                    "transformer.h"};

/* The weight that a bias belongs to; for a weight, itself. */
static tensor_kind owner_of(tensor_kind kind) {
    if (kind >= BLOCK_Q_BIAS && kind <= BLOCK_ATTENTION_OUT_BIAS)
        return kind - BLOCK_Q_BIAS + BLOCK_Q;
    if (kind >= BLOCK_GATE_BIAS && kind <= BLOCK_DOWN_BIAS)
        return kind - BLOCK_GATE_BIAS + BLOCK_GATE;
    return kind -
           (kind == BLOCK_ATTENTION_SHIFT || kind == BLOCK_MLP_SHIFT || kind == TENSOR_FINAL_SHIFT);
}

static bool is_in_block(tensor_kind kind) { return kind >= BLOCK_Q && kind < TENSOR_FINAL_GAIN; }
static bool is_vector(tensor_kind kind) { return kind >= BLOCK_Q_BIAS && kind < TENSOR_HEAD; }
static bool is_experts(const model_config *c, tensor_kind kind) {
    return c->n_expert > 0 && (kind == BLOCK_UP || kind == BLOCK_DOWN);
}

bool model_has(const model_config *c, tensor_kind kind) {
    const tensor_kind owner = owner_of(kind);
    if (!names[owner][c->arch])
        return false;
    if (owner != kind)
        return architecture_of(c->arch)->has_biases ||
               (owner <= BLOCK_ATTENTION_OUT ? c->attention_bias
                                             : owner <= BLOCK_DOWN && c->mlp_bias);
    return kind == BLOCK_ROUTER ? c->n_expert > 0 : kind != TENSOR_HEAD || !c->tie_word_embeddings;
}

static int64_t copies_of(const model_config *c, tensor_kind kind) {
    return is_experts(c, kind) ? c->n_expert : model_has(c, kind);
}

static int64_t rows_of(const model_config *c, tensor_kind kind) {
    switch (owner_of(kind)) {
    case TENSOR_EMBEDDING:
    case TENSOR_HEAD: return c->vocab_size;
    case TENSOR_POSITIONS: return model_max_positions(c);
    case BLOCK_Q: return model_q_dim(c);
    case BLOCK_K:
    case BLOCK_V: return model_kv_dim(c);
    case BLOCK_ROUTER: return c->n_expert;
    case BLOCK_GATE:
    case BLOCK_UP: return model_hidden_dim(c);
    default: return c->model_dim;
    }
}

static int64_t cols_of(const model_config *c, tensor_kind kind) {
    return is_vector(kind)               ? 1
           : kind == BLOCK_DOWN          ? model_hidden_dim(c)
           : kind == BLOCK_ATTENTION_OUT ? model_q_dim(c)
                                         : c->model_dim;
}

/* The tensors before this one, or their elements. */
static int64_t count_before(const model_config *c, int64_t layer, tensor_kind kind, bool elements) {
    const int64_t whole_layers = is_in_block(kind) ? layer : 0;
    int64_t count = 0;
    for (tensor_kind other = 0; other < TENSOR_KINDS; other++) {
        const int64_t times = !is_in_block(other)         ? other < kind
                              : kind >= TENSOR_FINAL_GAIN ? c->n_layer
                                                          : whole_layers + (other < kind);
        if (times > 0 && model_has(c, other))
            count += times * copies_of(c, other) *
                     (elements ? rows_of(c, other) * cols_of(c, other) : 1);
    }
    return count;
}

int64_t model_offset(const model_config *c, int64_t layer, tensor_kind kind) {
    return count_before(c, layer, kind, true);
}

int64_t model_parameter_count(const model_config *c) { return model_offset(c, 0, TENSOR_KINDS); }
int64_t model_tensor_count(const model_config *c) {
    return count_before(c, 0, TENSOR_KINDS, false);
}

bool model_has_same_tensors(const model_config *a, const model_config *b) {
    for (tensor_kind kind = 0; kind <= TENSOR_KINDS; kind++)
        if (model_offset(a, 0, kind) != model_offset(b, 0, kind))
            return false;
    return a->arch == b->arch && a->model_dim == b->model_dim && a->n_layer == b->n_layer &&
           a->n_head == b->n_head && (a->arch != ARCH_DION || a->norm == b->norm);
}

static tensor_role role_of(const model_config *c, tensor_kind kind) {
    return is_vector(kind)                                 ? ROLE_VECTOR
           : is_in_block(kind)                             ? ROLE_MATRIX
           : kind == TENSOR_HEAD || c->tie_word_embeddings ? ROLE_HEAD
                                                           : ROLE_EMBEDDING;
}

model_tensor model_tensor_at(const model_config *c, int64_t index) {
    const int64_t first = count_before(c, 0, BLOCK_Q, false),
                  per_block = count_before(c, 1, BLOCK_Q, false) - first,
                  layer =
                      min_i64(c->n_layer - 1, max_i64(0, index - first) / max_i64(per_block, 1));
    int64_t copy = index - layer * per_block;
    tensor_kind kind = 0;
    for (; kind < TENSOR_HEAD && copy >= copies_of(c, kind); kind++)
        copy -= copies_of(c, kind);
    model_tensor t = {"", rows_of(c, kind), cols_of(c, kind), 0, role_of(c, kind), kind};
    t.offset = model_offset(c, layer, kind) + copy * t.rows * t.cols;

    char place[40] = "";
    const char *name = names[owner_of(kind)][c->arch];
    if (is_experts(c, kind))
        snprintf(place, sizeof place, "transformer.h.%u.mlp.experts.%u.", (unsigned short)layer,
                 (unsigned short)copy);
    else if (is_in_block(kind))
        snprintf(place, sizeof place, "%s.%u.", block_names[c->arch], (unsigned short)layer);
    snprintf(t.name, sizeof t.name, "%s%s.%s", place,
             is_experts(c, kind) ? (kind == BLOCK_UP ? "c_fc" : "c_proj") : name,
             owner_of(kind) == kind ? "weight" : "bias");
    return t;
}

double model_flops_per_token(const model_config *c) {
    const int64_t idle = c->n_layer * (c->n_expert - c->n_active_expert) * 2 * model_hidden_dim(c),
                  looked_up = model_offset(c, 0, BLOCK_Q) -
                              (c->tie_word_embeddings ? c->vocab_size * c->model_dim : 0);
    return 6 * (double)(model_parameter_count(c) - looked_up - idle * c->model_dim) +
           12.0 * (double)(c->n_layer * model_q_dim(c) * c->sequence_length);
}

typedef struct {
    uint64_t key;
    float deviation, constant; /* the latter if the former is 0 */
    float *values;
} draw_job;

static void draw_span(void *argument, int64_t first, int64_t end) {
    const draw_job *job = argument;
    if (job->deviation != 0)
        random_normal(job->key, first, end - first, job->deviation, job->values + first);
    else
        for (int64_t i = first; i < end; i++)
            job->values[i] = job->constant;
}

static double first_variance(const model_config *c, const model_tensor *t, init_scheme scheme) {
    const bool writes_stream = t->kind == BLOCK_ATTENTION_OUT || t->kind == BLOCK_DOWN;
    if (t->role == ROLE_VECTOR ||
        (scheme == INIT_ZERO_OUTPUT && (writes_stream || t->kind == TENSOR_HEAD)))
        return 0;
    if (scheme == INIT_GPT2)
        return 0.02 * 0.02 / (writes_stream ? 2 * (double)c->n_layer : 1);
    return t->role == ROLE_EMBEDDING ? 1
                                     : fmin(1, (double)t->rows / (double)t->cols) / (double)t->cols;
}

void model_initialize(orthic_context *context, const model_config *config, init_scheme scheme,
                      uint64_t seed, float *weights) {
    for (int64_t i = 0; i < model_tensor_count(config); i++) {
        const model_tensor t = model_tensor_at(config, i);
        const bool is_gain = t.role == ROLE_VECTOR && owner_of(t.kind) == t.kind;
        draw_job job = {random_key(seed, RANDOM_INIT, (uint64_t)i),
                        (float)sqrt(first_variance(config, &t, scheme)), is_gain,
                        weights + t.offset};
        parallel_spans(context, t.rows * t.cols, 1, draw_span, &job);
    }
}
