#include "settings/settings.h"

#include <stdio.h>
#include <string.h>

#include "model/families/family.h"
#include "model/lora/targets.h"
#include "ops/routing.h"
#include "settings/shared_help.h"
#include "threads/context.h"

#define FIELD(key, type) .name = #key, .kind = (type), .offset = offsetof(run_settings, key)
#define INTEGER(key, low, high) FIELD(key, OPTION_INTEGER), .least = (low), .most = (high)
#define REAL(key, low, high) FIELD(key, OPTION_REAL), .least = (low), .most = (high)
#define SWITCH(key) FIELD(key, OPTION_SWITCH)
#define CHOICE(key, words) FIELD(key, OPTION_CHOICE), .choices = (words)
#define OPTIONAL .is_optional = true, .preset = ""
#define OPTIONAL_SWITCH(key)              \
    CHOICE(key, "false, true"), OPTIONAL, \
        .synonyms = "no, false, yes, true, off, false, on, true, 0, false, 1, true"
#define TIME(key) FIELD(key, OPTION_TIME), OPTIONAL
#define FACTOR(key) REAL(key, 0, 1e6), OPTIONAL
#define IGNORED(key, type)                                                         \
    .name = #key, .kind = (type), .offset = offsetof(run_settings, ignored_value), \
    .most = INFINITY, .traits = SETTING_IGNORED | SETTING_MAY_CHANGE | SETTING_NOT_STORED
#define MAY_CHANGE .traits = SETTING_MAY_CHANGE
#define OF_THIS_START .traits = SETTING_MAY_CHANGE | SETTING_NOT_STORED
#define SHAPES_TENSORS .traits = SETTING_SHAPES_TENSORS

/* Counts of sequences then fit 64 bits, and a double holds them exactly. */
#define MAX_STEPS 1e9
#define MAX_BATCH 1e6

/* A key without a preset takes the value that tiny has. */
// clang-format off
static const option table[] = {
    {.heading = "Data", FIELD(data, OPTION_TEXT), OF_THIS_START, .alias = "data_dir",
     .help = "A file, a folder or a pipe: text, JSON, CSV or Parquet, compressed or not; or token "
             "shards."},
    {FIELD(val_data, OPTION_TEXT), OF_THIS_START,
     .help = "Held-out data of the same kinds, in place of a validation split or the last tenth."},
    {FIELD(text_field, OPTION_TEXT), .preset = "text", .help = TEXT_FIELD_HELP},
    {SWITCH(skip_bad_rows), .preset = "false", MAY_CHANGE, .help = SKIP_BAD_ROWS_HELP},
    {FIELD(tokenizer, OPTION_TEXT), OF_THIS_START,
     .help = "A tokenizer.json, or a folder with a tokenizer. Without one, a token is a byte."},
    {FIELD(out, OPTION_TEXT), OF_THIS_START, .alias = "checkpoint_dir",
     .help = "The run's folder."},
    {FIELD(from, OPTION_TEXT),
     .help = "A checkpoint or a run to branch from, with its step, settings and optimizer state."},
    {FIELD(init, OPTION_TEXT),
     .help = "A model to fine-tune: a Hugging Face folder, an adapter, a run or a checkpoint. It gives the "
             "sizes and the tokenizer. The configuration finetune gives the defaults, or chat for "
             "conversations."},
    {INTEGER(vocab_size, 0, MAX_VOCAB_SIZE), .preset = "0", SHAPES_TENSORS,
     .help = "0 takes the tokenizer's, or else 256 for text, and 50304 or 128256 for shards."},
    {SWITCH(raw_bytes), .preset = "false",
     .help = "Take files as they are stored, with their byte order marks, CRLF, JSON and "
             "compression, and accept a binary file."},

    {.heading = "Conversations", FIELD(prompt_field, OPTION_TEXT), .most = OPTION_PATH_BYTES - 1,
     .help = PROMPT_FIELD_HELP},
    {FIELD(completion_field, OPTION_TEXT), .most = OPTION_PATH_BYTES - 1,
     .help = COMPLETION_FIELD_HELP},
    {FIELD(system_prompt, OPTION_TEXT), .most = OPTION_TEXT_BYTES - 1, .help = SYSTEM_PROMPT_HELP},

    {.heading = "LoRA", INTEGER(lora_rank, 0, MAX_MODEL_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "Above 0, train adapters of this rank on the frozen model of init. 0 trains every "
             "weight."},
    {REAL(lora_alpha, 0, 1e9), .preset = "0", SHAPES_TENSORS,
     .help = "An adapter's term is scaled by lora_alpha / lora_rank; 0 is twice the rank."},
    {FIELD(lora_targets, OPTION_TEXT), .preset = ALL_LINEAR, SHAPES_TENSORS,
     .help = "The blocks' linear layers that get adapters, as in q_proj,v_proj."},
    {CHOICE(base_weights, "fp32, bf16, int8, int4"), OPTIONAL,
     .synonyms = "float32, fp32, bfloat16, bf16",
     .help = "How the frozen weights are held. Unless given, in the form that precision "
             "multiplies."},
    {OPTIONAL_SWITCH(base_copies), MAY_CHANGE,
     .help = "Keep packed copies of the frozen weights if they fit: faster, in more memory, with the "
             "same result. Unless given, only small ones are kept."},
    {FIELD(base, OPTION_TEXT), OF_THIS_START, .help = BASE_HELP},

    {.heading = "Model", CHOICE(arch, FAMILY_NAMES), .preset = "dion", SHAPES_TENSORS,
     .help = "The architecture."},
    {INTEGER(model_dim, 2, MAX_MODEL_DIM), SHAPES_TENSORS,
     .help = "The width; a multiple of twice n_head."},
    {INTEGER(n_layer, 1, MAX_LAYERS), SHAPES_TENSORS, .help = "Transformer blocks."},
    {INTEGER(n_head, 1, MAX_MODEL_DIM), SHAPES_TENSORS, .help = "Attention heads."},
    {INTEGER(sequence_length, 1, MAX_SEQUENCE_LENGTH), .help = "Tokens per sequence."},
    {INTEGER(ffn_dim, 0, MAX_FFN_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "The hidden width of the feed-forward block, or of each expert. 0 is 4 model_dim; "
             "with a gate 8/3 of it, rounded up to a multiple of 256."},
    {INTEGER(n_expert, 0, MAX_EXPERTS), .preset = "0", SHAPES_TENSORS,
     .help = "Above 0, the feed-forward block is a mixture of so many experts."},
    {INTEGER(n_active_expert, 0, MAX_EXPERTS), .preset = "0",
     .help = "The experts that each token goes to."},
    {REAL(balance_loss_weight, 0, 1e6), .preset = "0.01",
     .help = "Of the loss for an uneven load on the experts. With init, the model's "
             "router_aux_loss_coef unless given."},
    {CHOICE(norm, "rms, layer"), .preset = "rms", SHAPES_TENSORS,
     .help = "In dion: RMSNorm or LayerNorm before each sublayer and the head, without a gain."},
    {CHOICE(init_scheme, "dion, zero_output, gpt2"), .preset = "dion",
     .help = "zero_output starts the head and the output projections at zero; gpt2 draws with "
             "deviation 0.02."},

    {.heading = "Options of some architectures", OPTIONAL_SWITCH(tie_word_embeddings), SHAPES_TENSORS,
     .help = "The head is the embedding; so in gpt2, smollm3 and gemma3_text unless given."},
    {INTEGER(max_positions, 0, MAX_SEQUENCE_LENGTH), .preset = "0", SHAPES_TENSORS,
     .help = "The longest text that the model takes; 0 is sequence_length. A longer sequence_length "
             "raises it, except in gpt2."},
    {REAL(norm_eps, 0, 1e6), .preset = "0",
     .help = "The epsilon of the norms; 0 is 1e-6 in the Qwens, smollm3 and gemma3_text, and else 1e-5."},
    {INTEGER(n_kv_head, 0, MAX_MODEL_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "The heads of keys and values; 0 is n_head."},
    {INTEGER(head_dim, 0, MAX_MODEL_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "The size of each head; 0 is model_dim / n_head."},
    {SWITCH(attention_bias), .preset = "false", SHAPES_TENSORS,
     .help = "Biases in the four projections of attention."},
    {SWITCH(mlp_bias), .preset = "false", SHAPES_TENSORS,
     .help = "Biases in the feed-forward block."},
    {INTEGER(sliding_window, 0, MAX_SEQUENCE_LENGTH), .preset = "0",
     .help = "A token attends to so many tokens, itself included. 0 is all, or 512 in gemma3_text."},
    {FIELD(window_pattern, OPTION_TEXT), .most = MAX_PATTERN_LAYERS,
     .help = "Repeats over the layers: S has the window, and L sees all. Unless given it is S, or "
             "SSSSSL in gemma3_text."},
    {INTEGER(query_pre_attn_scalar, 0, MAX_MODEL_DIM), .preset = "0",
     .help = "gemma3_text divides the scores of attention by its square root; 0 is head_dim."},
    {OPTIONAL_SWITCH(norm_topk_prob),
     .help = "Divide the gates of a token's experts by their sum. Unless given, qwen3_moe does so "
             "if several experts are active."},

    {.heading = "Parts of arch orthic", INTEGER(ngram_order, 0, MAX_NGRAM_ORDER), .preset = "0",
     SHAPES_TENSORS,
     .help = "A token's embedding gains those of the n-grams that end with it, for n "
             "from 2 to this. 0 is none."},
    {INTEGER(ngram_rows, 0, MAX_VOCAB_SIZE), .preset = "0", SHAPES_TENSORS,
     .help = "The rows of the table that the n-grams are hashed into. 0 takes one for every four "
             "tokens that the run will see, rounded up to a power of two, and at most 262144."},
    {SWITCH(value_embeddings), .preset = "false", SHAPES_TENSORS,
     .help = "Each layer adds a further embedding of the token to its values."},
    {INTEGER(conv_kernel_size, 0, MAX_TAPS), .preset = "0", SHAPES_TENSORS,
     .help = "Each sublayer's input is convolved over so many tokens. 0 is none."},

    {.heading = "Rotary embedding", REAL(rope_theta, 0, 1e30), .preset = "0",
     .help = "Its base; 0 is 10000."},
    {REAL(rope_local_theta, 0, 1e30), .preset = "0",
     .help = "The base in the layers of gemma3_text that have the window; 0 is 10000."},
    {FIELD(rope_pattern, OPTION_TEXT), .most = MAX_PATTERN_LAYERS,
     .help = "Repeats over the layers of smollm3: 1 has the embedding, and 0 lacks it. Unless given "
             "it is 1110."},
    {REAL(rope_factor, 0, 1e6), .preset = "0",
     .help = "Scaling for longer texts: slows rotary pairs so much; 0 does not."},
    {CHOICE(rope_type, "llama3, linear, yarn"), .preset = "llama3",
     .help = "The kind of scaling. linear slows all pairs, and the others only the slow ones."},
    {REAL(rope_low_freq_factor, 0, 1e6), .preset = "1",
     .help = "In llama3, a pair is slow if it turns less often in rope_original_length positions."},
    {REAL(rope_high_freq_factor, 0, 1e6), .preset = "4",
     .help = "One that turns more often is left as it is."},
    {REAL(rope_beta_slow, 0, 1e6), .preset = "1", .help = "The first of those two limits in yarn."},
    {REAL(rope_beta_fast, 0, 1e6), .preset = "32", .help = "The second in yarn."},
    {REAL(rope_attention_factor, 0, 1e6), .preset = "0",
     .help = "yarn multiplies q and k by it; 0 is 1 + ln(rope_factor) / 10."},
    {INTEGER(rope_original_length, 1, MAX_SEQUENCE_LENGTH), .preset = "8192",
     .help = "The length before the scaling. With init and yarn, the model's own unless given."},

    {.heading = "Training", INTEGER(num_iterations, 1, MAX_STEPS), MAY_CHANGE,
     .help = "Updates in all. Raise it to train a finished run further."},
    {REAL(epochs, 1e-9, 1e9), OPTIONAL, MAY_CHANGE,
     .help = "The length in passes over the data, in place of num_iterations."},
    {TIME(max_duration), OF_THIS_START,
     .help = "The length as llm-foundry gives it, as in 4800ba or 2e8tok, in place of "
             "num_iterations."},
    {INTEGER(batch_size, 1, MAX_BATCH),
     .help = "Sequences or conversations per update, over all ranks."},
    {INTEGER(device_batch_size, 1, MAX_BATCH), MAY_CHANGE,
     .help = "The most sequences at once; a larger batch accumulates gradients."},
    {INTEGER(device_batch_tokens, 1, MAX_SEQUENCE_LENGTH), .preset = "512", MAY_CHANGE,
     .help = "About how many tokens of conversations are computed at once. A long conversation or a "
 "long shared prefix gets more."},
    {CHOICE(precision, INFERENCE_PRECISIONS ", float8_tensorwise, float8_rowwise, "
            "float8_rowwise_with_gw_hp, mxfp8"),
     .synonyms = PRECISION_SYNONYMS, .preset = "fp32",
     .help = "Of the linear layers' products. auto takes the fastest that keeps the loss. Trained "
             "weights stay float32."},
    {SWITCH(float8_head), .preset = "false", .help = "A float8 recipe takes the head too."},
    {SWITCH(recompute), .preset = "false", MAY_CHANGE,
     .help = "Keep only each block's input, and compute the rest again: less memory, and the same result up to rounding."},
    {INTEGER(seed, 0, INFINITY), .preset = "0",
     .help = "Decides the first weights and the data's order."},
    {INTEGER(threads, 0, MAX_THREADS), .preset = "0", MAY_CHANGE,
     .help = "0 takes OMP_NUM_THREADS, or else the physical cores. The result does not depend on it."},

    {.heading = "Optimizer", CHOICE(optimizer, "adamw, muon, normuon, dion, dion2, nordion2, lion"),
     .synonyms = "dion3, nordion2, dion_reference, dion, dion_simple, dion, muon_reference, muon",
     .preset = "dion", SHAPES_TENSORS,
     .help = "For the blocks' matrices; adamw and lion take all weights. dion3 is nordion2."},
    {CHOICE(scalar_opt, "adamw, lion"), .preset = "lion", SHAPES_TENSORS,
     .help = "For the embedding, the head, gains, biases and convolutions. lion divides the head's "
             "rate by the width's root."},
    {REAL(lr, 0, 1e30), .preset = "0.02", .help = "The learning rate."},
    {REAL(embedding_lr_scale, 0, 1e6), .preset = "1", .help = "A factor on the rate of the embedding tables."},
    {REAL(head_lr_scale, 0, 1e6), .preset = "1", .help = "A factor on the head's rate, and so on a tied embedding's."},
    {REAL(mu, 0, 1), .preset = "0.95", .help = "The momentum of the matrices; Dion2's ef_decay."},
    {REAL(beta1, 0, 0.999999), .preset = "0.9", .help = "The first beta of AdamW and Lion."},
    {REAL(beta2, 0, 0.999999), .preset = "0.95", .help = "Their second."},
    {REAL(muon_beta2, 0, 1), .preset = "0.95",
     .help = "The decay of the rows' variances in NorMuon and NorDion2."},
    {REAL(epsilon, 0, 1e6), .preset = "1e-08", .help = "Added to what an update is divided by."},
    {REAL(weight_decay, 0, 1e6), .preset = "0.01", .help = "Of the blocks' matrices."},
    {SWITCH(cautious_wd), .preset = "false",
     .help = "Decay only the weights that the update shrinks. Not in the Dions."},
    {REAL(max_grad_norm, 0, 1e30), .preset = "0",
     .help = "Clips the gradients to this norm; 0 does not."},
    {REAL(ortho_fraction, 1e-9, 1), .preset = "0.25",
     .help = "Dion's rank_fraction, and the fraction of Dion2 and NorDion2."},
    {INTEGER(rank_multiple_of, 1, MAX_MODEL_DIM), .preset = "1", .help = "Rounds Dion's rank up."},
    {CHOICE(adjust_lr, "spectral_norm, rms_norm, none"), .preset = "spectral_norm",
     .help = "How a matrix's shape scales its rate. Dion always takes the first."},
    {SWITCH(nesterov), .preset = "true", .help = "Nesterov momentum in Muon and NorMuon."},
    {SWITCH(use_polar_express), .preset = "false",
     .help = "Orthogonalize with Polar Express in place of the five-step table."},
    {SWITCH(use_gram_newton_schulz), .preset = "false",
     .help = "Also selects Polar Express. The Gram form is used wherever it is cheaper."},
    {SWITCH(mixed_precision), .preset = "false", SHAPES_TENSORS,
     .help = "Keep the optimizer's state in bfloat16."},
    {SWITCH(sparse_embeddings), .preset = "false", SHAPES_TENSORS,
     .help = "Update only the rows of the embedding tables that a batch used, with row-wise "
             "Adagrad. It needs a higher embedding_lr_scale."},
    {REAL(sparse_epsilon, 0, 1e6), .preset = "0.0001",
     .help = "Its epsilon. A row whose gradients stay below it, as a rare n-gram's do, moves less."},
    {REAL(average_ratio, 0, 1), .preset = "0", SHAPES_TENSORS,
     .help = "The final model is the mean of the weights over this last share of the updates. Sparse "
             "embeddings are not averaged."},

    {.heading = "Schedule", REAL(warmup_ratio, 0, 1), .preset = "0.01",
     .help = "In the schedule ratios: the share of the updates over which the rate rises."},
    {REAL(warmdown_ratio, 0, 1), .preset = "0.2", .help = "The share over which it falls to zero."},
    {CHOICE(scheduler.name, "ratios, inv_sqrt_with_warmup, constant_with_warmup, "
            "linear_decay_with_warmup, cosine_with_warmup, warmup_stable_decay"),
     .synonyms = "wsd, warmup_stable_decay", .preset = "ratios", .alias = "scheduler",
     .help = "The schedule. Each takes some of the keys below."},
    {TIME(scheduler.t_warmup), .alias = "scheduler.warmup_steps", .help = "The warmup's length."},
    {TIME(scheduler.t_scale), .help = "The time scale of the inverse square root."},
    {TIME(scheduler.t_cooldown), .help = "The cooldown's length."},
    {TIME(scheduler.t_max), MAY_CHANGE, .alias = "scheduler.total_steps",
     .help = "The schedule's end; the run's unless given."},
    {FACTOR(scheduler.alpha_f_decay), .help = "The inverse square root's limit; 0 unless given."},
    {FACTOR(scheduler.alpha_f_cooldown), .help = "Where its cooldown ends; 0 unless given."},
    {FACTOR(scheduler.alpha), .help = "The constant; 1 unless given."},
    {FACTOR(scheduler.alpha_i), .help = "Where the linear decay starts; 1 unless given."},
    {FACTOR(scheduler.alpha_f), .alias = "scheduler.min_lr_factor",
     .help = "Where the linear, cosine or stable schedule's decay ends; 0 unless given."},
    {REAL(scheduler.decay_ratio, 0, 1), OPTIONAL,
     .help = "The decay's share in warmup_stable_decay; all after the warmup unless given."},
    {CHOICE(scheduler.decay_type, "linear, sqrt, cosine"), OPTIONAL,
     .help = "That decay's shape; linear unless given."},

    {.heading = "Logs and checkpoints", INTEGER(log_every, 1, MAX_STEPS), .preset = "10",
     MAY_CHANGE, .help = "Steps between step lines."},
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
    {INTEGER(keep_checkpoints, 0, MAX_STEPS), .preset = "2", MAY_CHANGE,
     .help = "How many of the latest to keep, beside the best and the cooldown's. With 0, a "
             "finished run keeps only its final model."},
    {SWITCH(debug), .preset = "false", OF_THIS_START,
     .help = "A trial: 20 steps of two sequences, one at a time, and validation on two."},
    {SWITCH(time_optimizer), .preset = "false", OF_THIS_START,
     .help = "Say at the end how a step's time divides between gradients and optimizer."},

    {.heading = "Several processes", SWITCH(replicate_mesh_grad_sync), .preset = "false",
     .help = "Under MPI, Dion exchanges only its low-rank factors."},
    {INTEGER(dp_size, 0, MAX_BATCH), .preset = "0", OF_THIS_START,
     .help = "Ranks; 0 follows mpirun. With 1, each process that it starts trains alone."},
    {INTEGER(fs_size, 1, MAX_BATCH), .preset = "1", OF_THIS_START,
     .help = "Shards of each weight. The command has one."},
    {INTEGER(tp_size, 1, MAX_BATCH), .preset = "1", OF_THIS_START,
     .help = "Tensor-parallel parts. The command has one."},

    {IGNORED(qr_method, OPTION_CHOICE), .choices = "rcqr, qr, cqr"},
    {IGNORED(cqr_warmup, OPTION_REAL)},
    {IGNORED(rcqr_oversample, OPTION_REAL)},
    {IGNORED(no_triton, OPTION_SWITCH)},
    {IGNORED(no_compile, OPTION_SWITCH)},
    {IGNORED(fast_fsdp, OPTION_SWITCH)},
    {IGNORED(verbose, OPTION_SWITCH)},
    {IGNORED(no_wandb, OPTION_SWITCH)},
    {IGNORED(wandb_project_name, OPTION_TEXT)},
    {IGNORED(wandb_job_name, OPTION_TEXT)},
    {IGNORED(scheduler.scale_warmup, OPTION_SWITCH)},
};
// clang-format on

option_table settings_table(void) { return (option_table){table, COUNT_OF(table)}; }

option_text setting_text(const run_settings *settings, const char *key) {
    return option_format(option_find(settings_table(), key), settings);
}

/* The table lists the optimizers in the order of their numbers. */
orthic_algorithm settings_algorithm(const run_settings *settings) {
    return (orthic_algorithm)settings->optimizer;
}

void settings_note_ignored(run_settings *settings, const char *key) {
    char *names = settings->ignored_keys.text;
    if (!strstr(names, key))
        snprintf(names + strlen(names), OPTION_TEXT_BYTES - strlen(names), "%s%s",
                 *names ? ", " : "", key);
}
