#include "formats/gguf/gguf_architecture.h"

#include <inttypes.h>

/* llama.cpp tells Gemma 3 27B by its layers, and scales its scores by width / heads. */
enum { LAYERS_OF_GEMMA_27B = 62 };

double gguf_query_factor(const model_config *c) {
    const bool is_27b = c->family->allows & ALLOWS_SCORE_SCALE && c->n_layer == LAYERS_OF_GEMMA_27B;
    const int64_t divisor = is_27b ? c->model_dim / c->n_head : model_head_dim(c);
    return sqrt((double)divisor / (double)model_score_divisor(c));
}

/* Compares the layers with those of the family's own patterns. */
typedef struct {
    bool differs_in_windows, differs_in_rope;
} layer_survey;

static layer_survey survey_layers(const model_config *c) {
    model_config usual = *c;
    usual.window_pattern = usual.rope_pattern = (layer_pattern){""};
    layer_survey found = {0};
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const layer_options own = model_layer_options(c, layer),
                            other = model_layer_options(&usual, layer);
        found.differs_in_windows |= own.window != other.window;
        found.differs_in_rope |= own.has_rope != other.has_rope;
    }
    return found;
}

static orthic_status refuse(const model_config *c, const char *what, orthic_error *error) {
    return FAIL(error, ORTHIC_BAD_DATA,
                "GGUF cannot express this model: it has %s, which llama.cpp's %s does not support; "
                "export to a folder",
                what, c->family->gguf.architecture);
}

static orthic_status check_options(const model_config *c, orthic_error *error) {
    const bool normalizes = model_normalizes_gates(c);
    const struct {
        const char *name;
        bool is_used;
        unsigned flag;
    } options[] = {
        {.name = "attention_bias", .is_used = c->attention_bias, .flag = ALLOWS_ATTENTION_BIAS},
        {.name = "mlp_bias", .is_used = c->mlp_bias, .flag = ALLOWS_MLP_BIAS},
        {.name = "tie_word_embeddings", .is_used = c->tie_word_embeddings, .flag = ALLOWS_TYING},
        {.name = "a head_dim other than hidden_size / num_attention_heads",
         .is_used = model_q_dim(c) != c->model_dim,
         .flag = ALLOWS_HEAD_DIM},
        {.name = "fewer num_key_value_heads than num_attention_heads",
         .is_used = model_kv_heads(c) != c->n_head,
         .flag = ALLOWS_KV_HEADS},
        {.name = "no_rope_layers other than every fourth",
         .is_used = survey_layers(c).differs_in_rope,
         .flag = ALLOWS_ROPE_PATTERN},
        {.name = normalizes ? "norm_topk_prob true" : "norm_topk_prob false",
         .is_used = normalizes != c->family->normalizes_gates,
         .flag = ALLOWS_GATE_RULE},
    };
    for (int i = 0; i < COUNT_OF(options); i++)
        if (options[i].is_used && c->family->gguf.lacks & options[i].flag)
            return refuse(c, options[i].name, error);
    return ORTHIC_OK;
}

static orthic_status add_windows(gguf_header *h, const model_config *c, orthic_error *error) {
    const char *name = c->family->gguf.architecture;
    if (!model_uses_window(c))
        return ORTHIC_OK;
    if (c->family->gguf.lacks & ALLOWS_WINDOW)
        return model_window(c) >= model_max_positions(c)
                   ? ORTHIC_OK
                   : error_suffix(error, refuse(c, "sliding_window", error),
                                  ", or lower max_position_embeddings in its config.json (for an "
                                  "adapter, the base's) to the window, %" PRId64,
                                  model_window(c));
    gguf_add_count(h, name, ".attention.sliding_window", model_window(c));
    gguf_add_real(h, name, ".rope.freq_base_swa", model_local_rope(c).theta);
    if (!survey_layers(c).differs_in_windows)
        return ORTHIC_OK;
    gguf_add_array(h, name, ".attention.sliding_window_pattern", GGUF_BOOL, c->n_layer);
    for (int64_t layer = 0; layer < c->n_layer; layer++)
        gguf_append(h, &(uint8_t){model_layer_options(c, layer).window > 0}, 1);
    return ORTHIC_OK;
}

static orthic_status add_yarn(gguf_header *h, const model_config *c, orthic_error *error) {
    const char *name = c->family->gguf.architecture;
    const double beyond_default =
        rotary_magnitude(&c->rope) / yarn_attention_factor(c->rope.factor);
    if (c->rope.low_turns != 1 || c->rope.high_turns != 32)
        return refuse(c, "a beta_fast and a beta_slow other than 32 and 1", error);
    if (beyond_default != 1 && c->family->allows & ALLOWS_LOCAL_ROPE)
        return refuse(c, "an attention_factor for the full layers alone", error);
    gguf_add_count(h, name, ".rope.scaling.original_context_length", c->rope.original_length);
    if (beyond_default != 1)
        gguf_add_real(h, name, ".rope.scaling.attn_factor", beyond_default);
    return ORTHIC_OK;
}

/* Llama 3's scaling is a tensor. */
static orthic_status add_rope(gguf_header *h, const model_config *c, orthic_error *error) {
    const char *name = c->family->gguf.architecture;
    gguf_add_count(h, name, ".rope.dimension_count", model_head_dim(c));
    gguf_add_real(h, name, ".rope.freq_base", model_rope(c).theta);
    if (c->rope.factor == 0)
        return ORTHIC_OK;
    if (c->rope.scaling == ROPE_LLAMA3)
        return c->family->gguf.has_rope_factors ? ORTHIC_OK
                                                : refuse(c, "the rope_type llama3", error);
    gguf_add_text(h, name, ".rope.scaling.type", c->rope.scaling == ROPE_YARN ? "yarn" : "linear");
    gguf_add_real(h, name, ".rope.scaling.factor", c->rope.factor);
    return c->rope.scaling == ROPE_YARN ? add_yarn(h, c, error) : ORTHIC_OK;
}

static void add_sizes(gguf_header *h, const model_config *c) {
    const char *name = c->family->gguf.architecture;
    gguf_add_count(h, name, ".vocab_size", c->vocab_size);
    gguf_add_count(h, name, ".context_length", model_max_positions(c));
    gguf_add_count(h, name, ".embedding_length", c->model_dim);
    gguf_add_count(h, name, ".block_count", c->n_layer);
    gguf_add_count(h, name, ".feed_forward_length", model_hidden_dim(c));
    gguf_add_count(h, name, ".attention.head_count", c->n_head);
    gguf_add_count(h, name, ".attention.head_count_kv", model_kv_heads(c));
    gguf_add_count(h, name, ".attention.key_length", model_head_dim(c));
    gguf_add_count(h, name, ".attention.value_length", model_head_dim(c));
    gguf_add_real(h, name,
                  model_has_layer_norm(c) ? ".attention.layer_norm_epsilon"
                                          : ".attention.layer_norm_rms_epsilon",
                  model_norm_eps(c));
    if (c->n_expert == 0)
        return;
    gguf_add_count(h, name, ".expert_count", c->n_expert);
    gguf_add_count(h, name, ".expert_used_count", c->n_active_expert);
    gguf_add_count(h, name, ".expert_feed_forward_length", model_hidden_dim(c));
}

orthic_status gguf_add_architecture(gguf_header *h, const model_config *c, orthic_error *error) {
    if (!c->family->gguf.architecture)
        return FAIL(error, ORTHIC_BAD_DATA,
                    "GGUF cannot express the architecture %s, which llama.cpp lacks; export to a "
                    "folder, or pretrain the configuration tiny or small with --arch llama",
                    c->family->name);
    TRY(check_options(c, error));
    gguf_add_text(h, "general", ".architecture", c->family->gguf.architecture);
    add_sizes(h, c);
    TRY(add_windows(h, c, error));
    return c->family->has_learned_positions ? ORTHIC_OK : add_rope(h, c, error);
}
