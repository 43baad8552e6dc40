#include "model/config_check.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "model/families/family.h"
#include "ops/routing.h"

static orthic_status check_size(const char *key, int64_t size, int most, orthic_error *error) {
    if (size < 1 || size > most)
        return FAIL(error, ORTHIC_INVALID, "%s is %" PRId64 "; it must be from 1 to %d", key, size,
                    most);
    return ORTHIC_OK;
}

static orthic_status check_experts(const model_config *c, orthic_error *error) {
    if (c->n_expert == 0 && !c->family->tensors.modules[MODULE_UP])
        return FAIL(error, ORTHIC_INVALID, "arch %s is a mixture; set n_expert and n_active_expert",
                    c->family->name);
    if (c->n_expert == 0 && c->n_active_expert == 0)
        return ORTHIC_OK;
    if (c->n_active_expert < 1 || c->n_active_expert > c->n_expert)
        return FAIL(error, ORTHIC_INVALID,
                    "n_expert is %" PRId64 " and n_active_expert is %" PRId64
                    "; a mixture needs both, and from 1 to n_expert active",
                    c->n_expert, c->n_active_expert);
    TRY(check_size("n_expert", c->n_expert, MAX_EXPERTS, error));
    if (size_mul(c->n_layer * c->n_expert, model_hidden_dim(c) * c->model_dim) > INT64_MAX / 64)
        return FAIL(error, ORTHIC_INVALID,
                    "the experts are larger than any memory; lower n_expert");
    return ORTHIC_OK;
}

static orthic_status check_heads(const model_config *c, orthic_error *error) {
    const int64_t multiple = (c->family->has_learned_positions ? 1 : 2) * c->n_head;
    if (!c->head_dim && c->model_dim % multiple != 0)
        return FAIL(error, ORTHIC_INVALID,
                    "model_dim is %" PRId64 " and n_head is %" PRId64
                    ", but each head needs %s size; make model_dim a multiple of %" PRId64,
                    c->model_dim, c->n_head, multiple > c->n_head ? "an even" : "a whole",
                    multiple);
    TRY(check_size("head_dim", model_head_dim(c), MAX_MODEL_DIM / (int)c->n_head, error));
    if (c->head_dim % 2 != 0)
        return FAIL(error, ORTHIC_INVALID, "head_dim is %" PRId64 "; it must be even", c->head_dim);
    if (c->n_kv_head < 0 || c->n_head % model_kv_heads(c) != 0)
        return FAIL(error, ORTHIC_INVALID,
                    "n_kv_head is %" PRId64 ", but it must divide n_head, which is %" PRId64,
                    c->n_kv_head, c->n_head);
    return ORTHIC_OK;
}

static orthic_status refuse_option(const model_config *c, const char *key, unsigned flag,
                                   orthic_error *error) {
    error_set(error, ORTHIC_INVALID, "%s is set, but arch %s has no such option; it is for", key,
              c->family->name);
    for (int i = 0, listed = 0; i < FAMILY_COUNT; i++)
        if (family_at(i)->allows & flag)
            error_suffix(error, ORTHIC_INVALID, "%s %s", listed++ ? "," : "", family_at(i)->name);
    return ORTHIC_INVALID;
}

/* A model must stay one that its family's files can describe. */
static orthic_status check_options(const model_config *c, orthic_error *error) {
    const struct {
        const char *key;
        bool is_set;
        unsigned flag;
    } options[] = {
        {.key = "norm", .is_set = c->norm != NORM_RMS, .flag = ALLOWS_NORM},
        {.key = "n_expert", .is_set = c->n_expert != 0, .flag = ALLOWS_EXPERTS},
        {.key = "n_kv_head", .is_set = model_kv_heads(c) != c->n_head, .flag = ALLOWS_KV_HEADS},
        {.key = "head_dim", .is_set = c->head_dim != 0, .flag = ALLOWS_HEAD_DIM},
        {.key = "attention_bias", .is_set = c->attention_bias, .flag = ALLOWS_ATTENTION_BIAS},
        {.key = "mlp_bias", .is_set = c->mlp_bias, .flag = ALLOWS_MLP_BIAS},
        {.key = "rope_theta", .is_set = c->rope.theta != 0, .flag = ALLOWS_ROPE},
        {.key = "rope_factor", .is_set = c->rope.factor != 0, .flag = ALLOWS_ROPE},
        {.key = "tie_word_embeddings", .is_set = c->tie_word_embeddings, .flag = ALLOWS_TYING},
        {.key = "norm_eps", .is_set = c->norm_eps != 0, .flag = ALLOWS_NORM_EPS},
        {.key = "max_positions", .is_set = c->max_positions != 0, .flag = ALLOWS_MAX_POSITIONS},
        {.key = "sliding_window", .is_set = c->sliding_window != 0, .flag = ALLOWS_WINDOW},
        {.key = "window_pattern",
         .is_set = c->window_pattern.text[0],
         .flag = ALLOWS_WINDOW_PATTERN},
        {.key = "rope_pattern", .is_set = c->rope_pattern.text[0], .flag = ALLOWS_ROPE_PATTERN},
        {.key = "rope_local_theta", .is_set = c->rope_local_theta != 0, .flag = ALLOWS_LOCAL_ROPE},
        {.key = "query_pre_attn_scalar",
         .is_set = c->query_pre_attn_scalar != 0,
         .flag = ALLOWS_SCORE_SCALE},
        {.key = "norm_topk_prob",
         .is_set = c->norm_topk_prob != GATES_BY_FAMILY,
         .flag = ALLOWS_GATE_RULE},
        {.key = "ngram_order", .is_set = c->ngram_order != 0, .flag = ALLOWS_NGRAMS},
        {.key = "value_embeddings", .is_set = c->value_embeddings, .flag = ALLOWS_VALUE_EMBEDDINGS},
        {.key = "conv_kernel_size", .is_set = c->conv_kernel_size != 0, .flag = ALLOWS_CONVOLUTION},
    };
    for (int i = 0; i < COUNT_OF(options); i++)
        if (options[i].is_set && !(c->family->allows & options[i].flag))
            return refuse_option(c, options[i].key, options[i].flag, error);
    return ORTHIC_OK;
}

static orthic_status check_positions(const model_config *c, orthic_error *error) {
    TRY(check_size("max_positions", model_max_positions(c), MAX_SEQUENCE_LENGTH, error));
    if (c->family->has_learned_positions && c->sequence_length > model_max_positions(c))
        return FAIL(error, ORTHIC_INVALID,
                    "sequence_length is %" PRId64 ", but the model has only %" PRId64 " positions",
                    c->sequence_length, c->max_positions);
    return ORTHIC_OK;
}

static orthic_status check_rope_scaling(const rotary_speeds *r, orthic_error *error) {
    const bool is_yarn = r->scaling == ROPE_YARN;
    if (r->factor == 0)
        return r->scaling == ROPE_LLAMA3
                   ? ORTHIC_OK
                   : FAIL(error, ORTHIC_INVALID, "rope_type is set, but it needs a rope_factor");
    if (r->scaling == ROPE_LINEAR)
        return ORTHIC_OK;
    if (!(r->factor >= 1 && r->low_turns > 0 && r->low_turns < r->high_turns &&
          r->original_length > 0))
        return FAIL(
            error, ORTHIC_INVALID,
            "rope_factor must be at least 1, and %s between 0 and %s; they are %g, %g and %g",
            is_yarn ? "rope_beta_slow" : "rope_low_freq_factor",
            is_yarn ? "rope_beta_fast" : "rope_high_freq_factor", r->factor, r->low_turns,
            r->high_turns);
    if (is_yarn && r->theta != 0 && r->theta <= 1)
        return FAIL(error, ORTHIC_INVALID, "rope_theta is %g, but yarn needs more than 1",
                    r->theta);
    return ORTHIC_OK;
}

static orthic_status check_patterns(const model_config *c, orthic_error *error) {
    const char *windows = c->window_pattern.text, *ropes = c->rope_pattern.text;
    if (windows[strspn(windows, "SL")])
        return FAIL(error, ORTHIC_INVALID,
                    "window_pattern is '%.40s'; it must be made of S for a layer with the window "
                    "and L for one without, as in SSSL",
                    windows);
    if (strchr(windows, 'S') && model_window(c) == 0)
        return FAIL(error, ORTHIC_INVALID,
                    "window_pattern has an S, but sliding_window is not set");
    if (ropes[strspn(ropes, "01")])
        return FAIL(error, ORTHIC_INVALID,
                    "rope_pattern is '%.40s'; it must be made of 1 for a layer with the rotary "
                    "embedding and 0 for one without, as in 1110",
                    ropes);
    return ORTHIC_OK;
}

static orthic_status check_local_layers(const model_config *c, orthic_error *error) {
    if (c->conv_kernel_size != 0)
        TRY(check_size("conv_kernel_size", c->conv_kernel_size, MAX_TAPS, error));
    if (c->value_embeddings && c->n_layer * c->vocab_size > MAX_VOCAB_SIZE)
        return FAIL(error, ORTHIC_INVALID,
                    "the value embeddings are larger than any memory; lower n_layer or vocab_size");
    if (c->ngram_order == 0)
        return ORTHIC_OK;
    if (c->ngram_order < 2 || c->ngram_order > MAX_NGRAM_ORDER)
        return FAIL(error, ORTHIC_INVALID,
                    "ngram_order is %" PRId64 "; it must be from 2 to %d, or 0 for no n-grams",
                    c->ngram_order, MAX_NGRAM_ORDER);
    return check_size("ngram_rows", model_ngram_rows(c), MAX_VOCAB_SIZE, error);
}

static orthic_status check_lora(const lora_config *lora, orthic_error *error) {
    if (lora->rank == 0)
        return ORTHIC_OK;
    if (!(lora->alpha > 0 && lora->alpha <= FLT_MAX))
        return FAIL(error, ORTHIC_INVALID, "lora_alpha is %g; it must be finite and above 0",
                    lora->alpha);
    return check_size("lora_rank", lora->rank, MAX_MODEL_DIM, error);
}

orthic_status model_config_check(const model_config *config, orthic_error *error) {
    TRY(check_size("vocab_size", config->vocab_size, MAX_VOCAB_SIZE, error));
    TRY(check_size("model_dim", config->model_dim, MAX_MODEL_DIM, error));
    TRY(check_size("n_layer", config->n_layer, MAX_LAYERS, error));
    TRY(check_size("n_head", config->n_head, MAX_MODEL_DIM, error));
    TRY(check_size("sequence_length", config->sequence_length, MAX_SEQUENCE_LENGTH, error));
    TRY(check_size("ffn_dim", model_hidden_dim(config), MAX_FFN_DIM, error));
    TRY(check_lora(&config->lora, error));
    TRY(check_options(config, error));
    TRY(check_experts(config, error));
    TRY(check_heads(config, error));
    TRY(check_patterns(config, error));
    TRY(check_local_layers(config, error));
    TRY(check_rope_scaling(&config->rope, error));
    return check_positions(config, error);
}
