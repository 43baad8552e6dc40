#include "io/settings.h"

#include "base/context.h"
#include "model/model.h"

#define FIELD(key, type) .name = #key, .kind = (type), .offset = offsetof(run_settings, key)
#define INTEGER(key, low, high) FIELD(key, OPTION_INTEGER), .least = (low), .most = (high)
#define REAL(key, low, high) FIELD(key, OPTION_REAL), .least = (low), .most = (high)
#define SWITCH(key) FIELD(key, OPTION_SWITCH)
#define CHOICE(key, words) FIELD(key, OPTION_CHOICE), .choices = (words)
#define PATH(key) FIELD(key, OPTION_TEXT), .traits = SETTING_IS_PATH | SETTING_MAY_CHANGE
#define MAY_CHANGE .traits = SETTING_MAY_CHANGE

/* Counts of sequences then fit 64 bits, and a double holds them exactly. */
#define MAX_STEPS 1e9
#define MAX_BATCH 1e6

/* A key without a preset takes the value that tiny has. */
static const option table[] = {
    {.heading = "Data",
     PATH(data),
     .alias = "data_dir",
     .help = "A text file, a folder of them, or token shards."},
    {PATH(out), .alias = "checkpoint_dir", .help = "The run's folder."},
    {INTEGER(vocab_size, 0, MAX_VOCAB_SIZE), .preset = "0",
     .help = "0 follows the data: 256 for text, 50304 or 128256 for shards."},
    {SWITCH(raw_bytes), .preset = "false",
     .help = "Keep byte order marks, CRLF and UTF-16 as they are, and accept a binary file."},

    {.heading = "Model",
     INTEGER(model_dim, 2, MAX_MODEL_DIM),
     .help = "The width; a multiple of twice n_head."},
    {INTEGER(n_layer, 1, MAX_LAYERS), .help = "Transformer blocks."},
    {INTEGER(n_head, 1, MAX_MODEL_DIM), .help = "Attention heads."},
    {INTEGER(sequence_length, 1, MAX_SEQUENCE_LENGTH), .help = "Tokens per sequence."},
    {CHOICE(init_scheme, "dion, zero_output"), .preset = "dion",
     .help = "zero_output starts the head and the output projections at zero."},

    {.heading = "Training",
     INTEGER(num_iterations, 1, MAX_STEPS),
     MAY_CHANGE,
     .help = "Updates in all. Raise it to train a finished run further."},
    {INTEGER(batch_size, 1, MAX_BATCH), .help = "Sequences per update."},
    {INTEGER(device_batch_size, 1, MAX_BATCH), MAY_CHANGE,
     .help = "The most sequences at once; a larger batch accumulates gradients."},
    {INTEGER(seed, 0, INFINITY), .preset = "0",
     .help = "Decides the first weights and the data's order."},
    {INTEGER(threads, 0, MAX_THREADS), .preset = "0", MAY_CHANGE,
     .help = "0 takes OMP_NUM_THREADS, or else all cores. The result does not depend on it."},

    {.heading = "Optimizer",
     CHOICE(optimizer, "adamw, muon"),
     .preset = "muon",
     .help = "For the blocks' matrices; adamw takes all weights."},
    {CHOICE(scalar_opt, "adamw"), .preset = "adamw", .help = "For the embedding and the head."},
    {REAL(lr, 0, 1e30), .preset = "0.02", .help = "The learning rate."},
    {REAL(embedding_lr_scale, 0, 1e6), .preset = "1", .help = "A factor on the embedding's rate."},
    {REAL(head_lr_scale, 0, 1e6), .preset = "1", .help = "A factor on the head's rate."},
    {REAL(mu, 0, 1), .preset = "0.95", .help = "The momentum of the matrices."},
    {REAL(beta1, 0, 0.999999), .preset = "0.9", .help = "AdamW's decay of the mean gradient."},
    {REAL(beta2, 0, 0.999999), .preset = "0.95", .help = "AdamW's decay of the mean square."},
    {REAL(weight_decay, 0, 1e6), .preset = "0.01", .help = "Of the blocks' matrices."},
    {REAL(max_grad_norm, 0, 1e30), .preset = "0",
     .help = "Clips the gradients to this norm; 0 does not."},
    {CHOICE(adjust_lr, "spectral_norm, rms_norm, none"), .preset = "spectral_norm",
     .help = "How a matrix's shape scales its rate."},
    {SWITCH(nesterov), .preset = "true", .help = "Nesterov momentum in Muon."},
    {SWITCH(use_polar_express), .preset = "false",
     .help = "Orthogonalize with Polar Express in place of the five-step table."},

    {.heading = "Schedule",
     REAL(warmup_ratio, 0, 1),
     .preset = "0.01",
     .help = "The share of the updates over which the rate rises."},
    {REAL(warmdown_ratio, 0, 1), .preset = "0.2", .help = "The share over which it falls to zero."},

    {.heading = "Logs and checkpoints",
     INTEGER(log_every, 1, MAX_STEPS),
     .preset = "10",
     MAY_CHANGE,
     .help = "Steps between step lines."},
    {INTEGER(val_loss_every, 0, MAX_STEPS), MAY_CHANGE,
     .help = "Steps between validations; 0 validates only at the end."},
    {INTEGER(val_tokens, 1, INFINITY), MAY_CHANGE,
     .help = "The most held-out tokens in a validation."},
    {INTEGER(val_sample_tokens, 0, INFINITY), .preset = "0", MAY_CHANGE,
     .help = "The most in a validation before the last; 0 follows val_tokens."},
    {REAL(checkpoint_minutes, 0, INFINITY), .preset = "5", MAY_CHANGE,
     .help = "Minutes between checkpoints; 0 for none by the clock."},
    {INTEGER(checkpoint_freq, 0, MAX_STEPS), .preset = "0", MAY_CHANGE,
     .help = "Steps between checkpoints; 0 for none by steps."},
    {INTEGER(keep_checkpoints, 1, MAX_STEPS), .preset = "2", MAY_CHANGE,
     .help = "How many of the latest to keep, beside the best and the cooldown's."},
};

option_table settings_table(void) { return (option_table){table, COUNT_OF(table)}; }
