/* The trainer's settings. One table gives the flags, the YAML keys, the checks and the help. */
#pragma once

#include <math.h>

#include "model/config.h"
#include "orthic/optim.h"
#include "settings/options.h"

/* Both enums are in the order of the `choices` in settings.c. */
typedef enum { SCALAR_ADAMW, SCALAR_LION } scalar_optimizer;
typedef enum {
    SCHEDULE_RATIOS,
    SCHEDULE_INV_SQRT,
    SCHEDULE_CONSTANT,
    SCHEDULE_LINEAR,
    SCHEDULE_COSINE,
    SCHEDULE_WARMUP_STABLE_DECAY,
} schedule_name;

typedef struct {
    int name;       /* a schedule_name */
    int decay_type; /* an orthic_decay_type */
    time_span t_warmup, t_scale, t_cooldown, t_max;
    double alpha_f_decay, alpha_f_cooldown, alpha, alpha_i, alpha_f, decay_ratio;
} scheduler_settings;

/* The fields are the keys; settings.c describes them. */
typedef struct {
    option_text data, val_data, text_field, tokenizer, out, from, init;
    int64_t vocab_size;
    bool raw_bytes, skip_bad_rows;
    option_text prompt_field, completion_field, system_prompt;

    int64_t lora_rank;
    double lora_alpha;
    option_text lora_targets, base;
    int base_weights; /* a weight_storage, or -1 */
    int base_copies;  /* -1 decides by their size */

    int64_t model_dim, n_layer, n_head, sequence_length;
    int64_t ffn_dim, n_expert, n_active_expert;
    double balance_loss_weight;
    int norm;                /* a norm_kind */
    int init_scheme;         /* an init_scheme */
    int arch;                /* for family_at */
    int tie_word_embeddings; /* -1 follows the architecture */
    int64_t n_kv_head, head_dim, max_positions, rope_original_length;
    double norm_eps, rope_theta, rope_factor, rope_low_freq_factor, rope_high_freq_factor;
    int rope_type; /* a rope_scaling */
    double rope_beta_fast, rope_beta_slow, rope_attention_factor, rope_local_theta;
    int64_t sliding_window, query_pre_attn_scalar;
    option_text window_pattern, rope_pattern;
    int norm_topk_prob; /* -1 follows the architecture */
    bool attention_bias, mlp_bias, recompute, float8_head;
    int precision; /* a precision_kind */
    int64_t ngram_order, ngram_rows, conv_kernel_size;
    bool value_embeddings;

    int64_t num_iterations, batch_size, device_batch_size, device_batch_tokens, seed, threads;
    double epochs;          /* NaN unless it gives the length */
    time_span max_duration; /* likewise */

    int optimizer;  /* see settings_algorithm */
    int scalar_opt; /* a scalar_optimizer */
    int adjust_lr;  /* an orthic_adjust_lr */
    double lr, embedding_lr_scale, head_lr_scale, mu, beta1, beta2, muon_beta2, epsilon;
    double weight_decay, max_grad_norm, ortho_fraction;
    int64_t rank_multiple_of;
    bool sparse_embeddings;
    double sparse_epsilon, average_ratio;
    bool nesterov, cautious_wd, use_polar_express, use_gram_newton_schulz, mixed_precision;

    double warmup_ratio, warmdown_ratio;
    scheduler_settings scheduler;

    int64_t log_every, val_loss_every, val_tokens, val_sample_tokens;
    int64_t checkpoint_freq, keep_checkpoints;
    double checkpoint_minutes;
    bool debug, time_optimizer;

    bool replicate_mesh_grad_sync;
    int64_t dp_size, fs_size, tp_size;
    option_text ignored_value; /* where the keys without an effect are parsed */
    option_text ignored_keys;  /* the names of those that were given */
} run_settings;

/* A setting's traits. With none, it alters the result, and so cannot change within a run. */
enum {
    SETTING_MAY_CHANGE = 1,
    SETTING_NOT_STORED = 2,
    SETTING_SHAPES_TENSORS = 4, /* cannot change in a branch either */
    SETTING_IGNORED = 8,
};

option_table settings_table(void);
option_text setting_text(const run_settings *settings, const char *key);
bool settings_agree_on(const run_settings *a, const run_settings *b, const char *key);
orthic_algorithm settings_algorithm(const run_settings *settings);

void settings_note_ignored(run_settings *settings, const char *key);
