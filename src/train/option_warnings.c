#include "train/option_warnings.h"

#include <inttypes.h>

#include "model/families/family.h"
#include "settings/model_settings.h"
#include "settings/settings_sources.h"

void note_unused_model_keys(const orthic_settings *given, run_settings *s) {
    const bool is_llama3 = s->rope_factor != 0 && s->rope_type == ROPE_LLAMA3,
               is_yarn = s->rope_type == ROPE_YARN;
    const struct {
        const char *name;
        bool is_read;
    } keys[] = {
        {"balance_loss_weight", s->n_expert > 0},
        {"ngram_rows", s->ngram_order > 0},
        {"sparse_embeddings",
         !s->sparse_embeddings || (!settings_model(s).tie_word_embeddings && s->lora_rank == 0)},
        {"sparse_epsilon", s->sparse_embeddings},
        {"rope_low_freq_factor", is_llama3},
        {"rope_high_freq_factor", is_llama3},
        {"rope_beta_slow", is_yarn},
        {"rope_beta_fast", is_yarn},
        {"rope_attention_factor", is_yarn},
        {"rope_original_length", is_llama3 || is_yarn}};
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (!keys[i].is_read && settings_give(given, keys[i].name))
            settings_note_ignored(s, keys[i].name);
}

static void warn_of_layers(const model_config *c, const orthic_callbacks *callbacks) {
    bool has_scaling = false;
    for (int64_t layer = 0; layer < c->n_layer; layer++) {
        const layer_options own = model_layer_options(c, layer);
        has_scaling |= own.has_rope && !own.has_local_rope;
    }
    if (c->sliding_window > 0 && !model_uses_window(c))
        notice(callbacks, "warning: sliding_window has no effect, since window_pattern gives no "
                          "layer the window");
    if (c->rope.factor != 0 && !has_scaling)
        notice(callbacks, "warning: rope_factor has no effect, since %s",
               c->family->allows & ALLOWS_LOCAL_ROPE
                   ? "it skips the layers with a window, and window_pattern leaves no other"
                   : "rope_pattern gives no layer the rotary embedding");
}

static void warn_of_experts(const model_config *c, const orthic_callbacks *callbacks) {
    const unsigned targets = c->lora.rank > 0 ? c->lora.targets : 0;
    if (c->n_active_expert == 1 && model_normalizes_gates(c))
        notice(callbacks, "warning: with norm_topk_prob and one active expert every gate is 1, so "
                          "only the balance loss trains the routers");
    if (c->family->tensors.modules[MODULE_EXPERT_GATE] &&
        (targets >> MODULE_EXPERT_GATE & 1) != (targets >> MODULE_EXPERT_UP & 1))
        notice(callbacks, "warning: PEFT will not load this adapter, since lora_targets has only "
                          "one of gate_proj and up_proj; `orthic export` can merge it");
}

/* With n-gram embeddings, the validation loss rises after about so many epochs. */
#define MOST_NGRAM_EPOCHS 1.3

static void warn_of_epochs(const trainer *t) {
    const run_settings *s = &t->state.settings;
    const double passes = (double)s->num_iterations / (double)trainer_steps_per_epoch(t);
    if (s->ngram_order > 0 && s->lora_rank == 0 && s->data.text[0] && passes > MOST_NGRAM_EPOCHS)
        notice(&t->callbacks,
               "warning: this run makes %.3g passes over its data, and after the first the n-gram "
               "embeddings memorize it; try --epochs 1, or --ngram_order 0",
               passes);
}

/* Below this rate, sparse embeddings learn too slowly. */
#define LEAST_SPARSE_RATE 0.2

static void warn_of_sparse_rate(const trainer *t) {
    const run_settings *s = &t->state.settings;
    const double rate = s->lr * s->embedding_lr_scale;
    if (t->parameters.embedding->is_sparse && !s->init.text[0] && rate > 0 &&
        rate < LEAST_SPARSE_RATE)
        notice(&t->callbacks,
               "warning: the sparse embeddings' rate, lr times embedding_lr_scale, is %.3g, but "
               "Adagrad needs 0.5 to 3; try --embedding_lr_scale %.0f",
               rate, ceil(0.6 / s->lr));
}

void warn_of_model_options(const trainer *t) {
    const model_config *c = &t->model.config;
    if (t->model.tokens < TOKENS_IDS && c->vocab_size > BYTE_VOCAB &&
        !t->state.settings.init.text[0])
        notice(&t->callbacks,
               "warning: vocab_size is %" PRId64
               ", but without a tokenizer each token is a byte, so only 256 of them occur; "
               "make one with 'orthic train-tokenizer --data PATH --vocab_size %" PRId64
               " --out DIR', and add --tokenizer DIR",
               c->vocab_size, c->vocab_size);
    warn_of_epochs(t);
    warn_of_sparse_rate(t);
    warn_of_layers(c, &t->callbacks);
    warn_of_experts(c, &t->callbacks);
    if (c->family->config_file.heads_divide_width && c->model_dim % c->n_head != 0)
        notice(&t->callbacks,
               "warning: transformers will not load this model, since its %s needs a model_dim "
               "that is a multiple of n_head, %" PRId64,
               c->family->name, c->n_head);
}
