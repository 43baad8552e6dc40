#include "model/config.h"

#include <string.h>

#include "model/families/family.h"

#define DEFAULT_THETA 10000.0

bool model_has_layer_norm(const model_config *c) {
    return c->family->has_biases || c->norm == NORM_LAYER;
}

bool model_has_attention_bias(const model_config *c) {
    return c->family->has_biases || c->attention_bias;
}

bool model_has_mlp_bias(const model_config *c) { return c->family->has_biases || c->mlp_bias; }

int64_t model_hidden_dim(const model_config *c) {
    if (c->ffn_dim)
        return c->ffn_dim;
    return c->family->is_gated ? round_up(8 * c->model_dim / 3, 256) : 4 * c->model_dim;
}

int64_t model_kv_heads(const model_config *c) { return c->n_kv_head ? c->n_kv_head : c->n_head; }

int64_t model_head_dim(const model_config *c) {
    return c->head_dim ? c->head_dim : c->model_dim / c->n_head;
}

int64_t model_max_positions(const model_config *c) {
    return c->max_positions ? c->max_positions : c->sequence_length;
}

double model_norm_eps(const model_config *c) {
    return c->norm_eps ? c->norm_eps : c->family->default_norm_eps;
}

rotary_speeds model_rope(const model_config *c) {
    rotary_speeds speeds = c->rope;
    speeds.theta = speeds.theta ? speeds.theta : DEFAULT_THETA;
    return speeds;
}

rotary_speeds model_local_rope(const model_config *c) {
    return (rotary_speeds){.theta = c->rope_local_theta ? c->rope_local_theta : DEFAULT_THETA};
}

int64_t model_window(const model_config *c) {
    return c->sliding_window ? c->sliding_window : c->family->default_window;
}

int64_t model_ngram_rows(const model_config *c) {
    return c->ngram_order == 0 ? 0 : c->ngram_rows ? c->ngram_rows : DEFAULT_NGRAM_ROWS;
}

int64_t model_score_divisor(const model_config *c) {
    return c->query_pre_attn_scalar ? c->query_pre_attn_scalar : model_head_dim(c);
}

/* One normalized gate is constant, and would teach the router nothing. */
bool model_normalizes_gates(const model_config *c) {
    return c->norm_topk_prob == GATES_BY_FAMILY
               ? c->family->normalizes_gates && c->n_active_expert > 1
               : c->norm_topk_prob == GATES_NORMALIZED;
}

/* An empty pattern gives way to the family's, and without one every layer has the mark. */
static bool has_mark(const layer_pattern *own, const char *of_family, int64_t layer, char mark) {
    const char *text = own->text[0] ? own->text : of_family;
    return !text || text[layer % (int64_t)strlen(text)] == mark;
}

layer_options model_layer_options(const model_config *c, int64_t layer) {
    const model_family *family = c->family;
    const bool slides = has_mark(&c->window_pattern, family->default_window_pattern, layer, 'S');
    return (layer_options){.window = slides ? model_window(c) : 0,
                           .has_rope =
                               !family->has_learned_positions &&
                               has_mark(&c->rope_pattern, family->default_rope_pattern, layer, '1'),
                           .has_local_rope = slides && family->allows & ALLOWS_LOCAL_ROPE};
}

bool model_uses_window(const model_config *c) {
    for (int64_t layer = 0; layer < c->n_layer; layer++)
        if (model_layer_options(c, layer).window > 0)
            return true;
    return false;
}

bool model_has_same_tensors(const model_config *a, const model_config *b) {
    return a->family == b->family && a->vocab_size == b->vocab_size &&
           a->model_dim == b->model_dim && a->n_layer == b->n_layer && a->n_head == b->n_head &&
           a->n_expert == b->n_expert && a->tie_word_embeddings == b->tie_word_embeddings &&
           model_hidden_dim(a) == model_hidden_dim(b) && model_q_dim(a) == model_q_dim(b) &&
           model_kv_dim(a) == model_kv_dim(b) && a->ngram_order == b->ngram_order &&
           a->value_embeddings == b->value_embeddings &&
           model_ngram_rows(a) == model_ngram_rows(b) &&
           a->conv_kernel_size == b->conv_kernel_size &&
           model_has_layer_norm(a) == model_has_layer_norm(b) &&
           model_has_attention_bias(a) == model_has_attention_bias(b) &&
           model_has_mlp_bias(a) == model_has_mlp_bias(b) &&
           (!a->family->has_learned_positions || model_max_positions(a) == model_max_positions(b));
}
