/* The trainer's settings. One table gives the flags, the YAML keys, the checks and the help. */
#pragma once

#include <math.h>

#include "io/options.h"

/* The fields are the keys; settings.c describes them. */
typedef struct {
    option_text data, out;
    int64_t vocab_size;
    bool raw_bytes;

    int64_t model_dim, n_layer, n_head, sequence_length;
    int init_scheme; /* an init_scheme */

    int64_t num_iterations, batch_size, device_batch_size, seed, threads;

    int optimizer, scalar_opt; /* places in the table's lists */
    int adjust_lr;             /* an orthic_adjust_lr */
    double lr, embedding_lr_scale, head_lr_scale, mu, beta1, beta2, weight_decay, max_grad_norm;
    bool nesterov, use_polar_express;

    double warmup_ratio, warmdown_ratio;

    int64_t log_every, val_loss_every, val_tokens, val_sample_tokens;
    int64_t checkpoint_freq, keep_checkpoints;
    double checkpoint_minutes;
} run_settings;

/* A setting's traits. With none, it alters the result, and so cannot change within a run. */
enum {
    SETTING_MAY_CHANGE = 1,
    SETTING_IS_PATH = 2, /* not stored with the others */
};

option_table settings_table(void);
