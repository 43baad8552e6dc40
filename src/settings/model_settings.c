#include "settings/model_settings.h"

#include <stdio.h>

#include "model/families/family.h"

static layer_pattern pattern_of(const option_text *setting) {
    layer_pattern pattern;
    snprintf(pattern.text, sizeof pattern.text, "%.*s", MAX_PATTERN_LAYERS, setting->text);
    return pattern;
}

static rotary_speeds rope_of(const run_settings *s) {
    const bool is_yarn = s->rope_type == ROPE_YARN;
    return (rotary_speeds){.theta = s->rope_theta,
                           .factor = s->rope_factor,
                           .scaling = (rope_scaling)s->rope_type,
                           .low_turns = is_yarn ? s->rope_beta_slow : s->rope_low_freq_factor,
                           .high_turns = is_yarn ? s->rope_beta_fast : s->rope_high_freq_factor,
                           .original_length = s->rope_original_length,
                           .attention_factor = s->rope_attention_factor};
}

static void take_rope(run_settings *s, const rotary_speeds *rope) {
    s->rope_theta = rope->theta, s->rope_factor = rope->factor, s->rope_type = (int)rope->scaling;
    s->rope_attention_factor = rope->attention_factor;
    if (rope->factor == 0 || rope->scaling == ROPE_LINEAR)
        return;
    s->rope_original_length = rope->original_length;
    if (rope->scaling == ROPE_YARN)
        s->rope_beta_slow = rope->low_turns, s->rope_beta_fast = rope->high_turns;
    else
        s->rope_low_freq_factor = rope->low_turns, s->rope_high_freq_factor = rope->high_turns;
}

model_config settings_model(const run_settings *s) {
    const model_family *family = family_at(s->arch);
    return (model_config){.family = family,
                          .vocab_size = s->vocab_size,
                          .model_dim = s->model_dim,
                          .n_layer = s->n_layer,
                          .n_head = s->n_head,
                          .sequence_length = s->sequence_length,
                          .norm = (norm_kind)s->norm,
                          .ffn_dim = s->ffn_dim,
                          .n_expert = s->n_expert,
                          .n_active_expert = s->n_active_expert,
                          .n_kv_head = s->n_kv_head,
                          .head_dim = s->head_dim,
                          .max_positions = s->max_positions,
                          .tie_word_embeddings = s->tie_word_embeddings < 0
                                                     ? family->ties_by_default
                                                     : s->tie_word_embeddings,
                          .attention_bias = s->attention_bias,
                          .mlp_bias = s->mlp_bias,
                          .norm_eps = s->norm_eps,
                          .rope = rope_of(s),
                          .rope_local_theta = s->rope_local_theta,
                          .sliding_window = s->sliding_window,
                          .query_pre_attn_scalar = s->query_pre_attn_scalar,
                          .window_pattern = pattern_of(&s->window_pattern),
                          .rope_pattern = pattern_of(&s->rope_pattern),
                          .norm_topk_prob = s->norm_topk_prob < 0 ? GATES_BY_FAMILY
                                            : s->norm_topk_prob   ? GATES_NORMALIZED
                                                                  : GATES_AS_THEY_ARE,
                          .ngram_order = s->ngram_order,
                          .ngram_rows = s->ngram_rows,
                          .conv_kernel_size = s->conv_kernel_size,
                          .value_embeddings = s->value_embeddings,
                          .sparse_embeddings = s->sparse_embeddings,
                          .balance_loss_weight = s->balance_loss_weight,
                          .precision = (precision_kind)s->precision,
                          .float8_head = s->float8_head};
}

void settings_take_model(run_settings *s, const model_config *c) {
    s->vocab_size = c->vocab_size, s->model_dim = c->model_dim, s->n_layer = c->n_layer;
    s->n_head = c->n_head, s->norm = (int)c->norm, s->ffn_dim = model_hidden_dim(c);
    s->n_expert = c->n_expert, s->n_active_expert = c->n_active_expert;
    s->arch = family_index(c->family);
    s->n_kv_head = c->n_kv_head, s->head_dim = c->head_dim, s->max_positions = c->max_positions;
    s->tie_word_embeddings = c->tie_word_embeddings, s->norm_eps = c->norm_eps;
    s->attention_bias = c->attention_bias, s->mlp_bias = c->mlp_bias;
    take_rope(s, &c->rope);
    s->rope_local_theta = c->rope_local_theta, s->sliding_window = c->sliding_window;
    s->query_pre_attn_scalar = c->query_pre_attn_scalar;
    snprintf(s->window_pattern.text, sizeof s->window_pattern.text, "%s", c->window_pattern.text);
    snprintf(s->rope_pattern.text, sizeof s->rope_pattern.text, "%s", c->rope_pattern.text);
    s->norm_topk_prob =
        c->norm_topk_prob == GATES_BY_FAMILY ? -1 : c->norm_topk_prob == GATES_NORMALIZED;
    s->ngram_order = c->ngram_order, s->ngram_rows = c->ngram_rows;
    s->conv_kernel_size = c->conv_kernel_size, s->value_embeddings = c->value_embeddings;
    if (c->family->pools_balance)
        s->balance_loss_weight = c->balance_loss_weight;
}
