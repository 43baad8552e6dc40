#include "settings/settings.h"

#include <string.h>

#include "files/text.h"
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
#define NOT_STORED .traits = SETTING_MAY_CHANGE | SETTING_NOT_STORED
#define SHAPES_TENSORS .traits = SETTING_SHAPES_TENSORS

/* Counts of sequences then fit 64 bits, and a double holds them exactly. */
#define MAX_STEPS 1e9
#define MAX_BATCH 1e6

/* A key without a preset takes the value that tiny has. */
// clang-format off
static const option table[] = {
    {.heading = "Data", FIELD(data, OPTION_TEXT), NOT_STORED, .alias = "data_dir",
     .help = "A file, a folder or a pipe: text, JSON, CSV or Parquet, compressed or not; or token "
             "shards."},
    {FIELD(val_data, OPTION_TEXT), NOT_STORED,
     .help = "Validation data, in any form that data takes. Without it, the data's validation "
             "split is used, or else a part of the data is held out."},
    {FIELD(text_field, OPTION_TEXT), .preset = "text", .help = TEXT_FIELD_HELP},
    {SWITCH(skip_bad_rows), .preset = "false", MAY_CHANGE, .help = SKIP_BAD_ROWS_HELP},
    {FIELD(tokenizer, OPTION_TEXT), NOT_STORED,
     .help = "A tokenizer.json, or a folder with a tokenizer. Without one, a token is a byte."},
    {FIELD(out, OPTION_TEXT), NOT_STORED, .alias = "checkpoint_dir",
     .help = "The folder that the run writes to, and resumes from."},
    {FIELD(from, OPTION_TEXT),
     .help = "A checkpoint or a run to branch from, with its step, settings and optimizer state."},
    {FIELD(init, OPTION_TEXT),
     .help = "A model to fine-tune: a Hugging Face folder, an adapter, a run or a checkpoint. It gives the "
             "sizes and the tokenizer. The configuration finetune gives the defaults, or chat for "
             "conversations."},
    {INTEGER(vocab_size, 0, MAX_VOCAB_SIZE), .preset = "0", SHAPES_TENSORS,
     .help = "Tokens in the vocabulary. 0 takes the tokenizer's count; without a tokenizer, 256 "
             "for text, 50304 for 16-bit shards and 128256 for 32-bit shards."},
    {SWITCH(raw_bytes), .preset = "false",
     .help = "Train on the files' bytes as they are stored: nothing is decompressed, parsed or "
             "converted, and binary files are accepted."},

    {.heading = "Conversations", FIELD(prompt_field, OPTION_TEXT), .most = OPTION_PATH_BYTES - 1,
     .help = PROMPT_FIELD_HELP},
    {FIELD(completion_field, OPTION_TEXT), .most = OPTION_PATH_BYTES - 1,
     .help = COMPLETION_FIELD_HELP},
    {FIELD(system_prompt, OPTION_TEXT), .most = OPTION_TEXT_BYTES - 1, .help = SYSTEM_PROMPT_HELP},

    {.heading = "LoRA", INTEGER(lora_rank, 0, MAX_MODEL_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "Above 0, freeze the model that init names and train LoRA adapters of this rank. 0 "
             "trains every weight."},
    {REAL(lora_alpha, 0, 1e9), .preset = "0", SHAPES_TENSORS,
     .help = "An adapter's output is scaled by lora_alpha / lora_rank. 0 means twice the rank."},
    {FIELD(lora_targets, OPTION_TEXT), .preset = ALL_LINEAR, SHAPES_TENSORS,
     .help = "The blocks' linear layers that get adapters, as in q_proj,v_proj."},
    {CHOICE(base_weights, "fp32, bf16, int8, int4"), OPTIONAL,
     .synonyms = "float32, fp32, bfloat16, bf16",
     .help = "The format in which the frozen weights are held in memory. Unless given, it follows "
             "precision."},
    {OPTIONAL_SWITCH(base_copies), MAY_CHANGE,
     .help = "Keep a second copy of the frozen weights, packed for the matmul kernels. That is "
             "faster, takes more memory, and gives the same result. Unless given, only a small "
             "model gets one."},
    {FIELD(base, OPTION_TEXT), NOT_STORED, .help = BASE_HELP},

    {.heading = "Model", CHOICE(arch, FAMILY_NAMES), .preset = "dion", SHAPES_TENSORS,
     .help = "The architecture."},
    {INTEGER(model_dim, 2, MAX_MODEL_DIM), SHAPES_TENSORS,
     .help = "The model's width. Unless head_dim is given, it must be a multiple of twice n_head."},
    {INTEGER(n_layer, 1, MAX_LAYERS), SHAPES_TENSORS, .help = "Transformer blocks."},
    {INTEGER(n_head, 1, MAX_MODEL_DIM), SHAPES_TENSORS, .help = "Attention heads."},
    {INTEGER(sequence_length, 1, MAX_SEQUENCE_LENGTH),
     .help = "Tokens per sequence. For conversations it is the longest length, and longer ones "
             "are cut."},
    {INTEGER(ffn_dim, 0, MAX_FFN_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "The hidden width of the feed-forward block, or of each expert. 0 means 4 times "
             "model_dim, or in a gated block 8/3 times, rounded up to a multiple of 256."},
    {INTEGER(n_expert, 0, MAX_EXPERTS), .preset = "0", SHAPES_TENSORS,
     .help = "Above 0, each feed-forward block is a mixture of this many experts."},
    {INTEGER(n_active_expert, 0, MAX_EXPERTS), .preset = "0",
     .help = "How many experts each token is routed to."},
    {REAL(balance_loss_weight, 0, 1e6), .preset = "0.01",
     .help = "The weight of the experts' load-balancing loss. With init, the model's "
             "router_aux_loss_coef unless given."},
    {CHOICE(norm, "rms, layer"), .preset = "rms", SHAPES_TENSORS,
     .help = "For arch dion: whether RMSNorm or LayerNorm comes before each sublayer and the "
             "head. Neither has a learned gain."},
    {CHOICE(init_scheme, "dion, zero_output, gpt2"), .preset = "dion",
     .help = "How the first weights are drawn. dion follows microsoft/dion; zero_output starts "
             "the head and the output projections at zero; gpt2 uses a standard deviation of "
             "0.02."},

    {.heading = "Options of some architectures", OPTIONAL_SWITCH(tie_word_embeddings), SHAPES_TENSORS,
     .help = "The head shares its weights with the embedding. Unless given, it does in gpt2, "
             "smollm3 and gemma3_text."},
    {INTEGER(max_positions, 0, MAX_SEQUENCE_LENGTH), .preset = "0", SHAPES_TENSORS,
     .help = "The longest context that the model accepts; 0 means sequence_length. A longer "
             "sequence_length raises it, except in gpt2."},
    {REAL(norm_eps, 0, 1e6), .preset = "0",
     .help = "The epsilon of the norms. 0 means 1e-6 in the Qwen families, smollm3 and "
             "gemma3_text, and 1e-5 in the others."},
    {INTEGER(n_kv_head, 0, MAX_MODEL_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "Key and value heads, for grouped-query attention; 0 means n_head."},
    {INTEGER(head_dim, 0, MAX_MODEL_DIM), .preset = "0", SHAPES_TENSORS,
     .help = "The size of each head; 0 is model_dim / n_head."},
    {SWITCH(attention_bias), .preset = "false", SHAPES_TENSORS,
     .help = "Biases in the four projections of attention."},
    {SWITCH(mlp_bias), .preset = "false", SHAPES_TENSORS,
     .help = "Biases in the feed-forward block."},
    {INTEGER(sliding_window, 0, MAX_SEQUENCE_LENGTH), .preset = "0",
     .help = "In a layer with a window, a token attends to this many tokens, itself included. 0 "
             "means no window, or 512 in gemma3_text."},
    {FIELD(window_pattern, OPTION_TEXT), .most = MAX_PATTERN_LAYERS,
     .help = "Which layers have the sliding window, as a pattern that repeats: S is a layer with "
             "it, and L one with full attention. Unless given it is S, or SSSSSL in gemma3_text."},
    {INTEGER(query_pre_attn_scalar, 0, MAX_MODEL_DIM), .preset = "0",
     .help = "In gemma3_text, attention scores are divided by the square root of this; 0 means "
             "head_dim."},
    {OPTIONAL_SWITCH(norm_topk_prob),
     .help = "Normalize the router's weights for a token's experts, so that they sum to 1. Unless "
             "given, qwen3_moe does so if several experts are active."},

    {.heading = "Parts of arch orthic", INTEGER(ngram_order, 0, MAX_NGRAM_ORDER), .preset = "0",
     SHAPES_TENSORS,
     .help = "Add to each token's embedding the embeddings of the n-grams that end with it, for n "
             "from 2 to this. 0 turns that off."},
    {INTEGER(ngram_rows, 0, MAX_VOCAB_SIZE), .preset = "0", SHAPES_TENSORS,
     .help = "Rows of the table that the n-grams are hashed into. 0 takes one row for every four "
             "tokens that the run will see, rounded up to a power of two, from 4096 to 262144."},
    {SWITCH(value_embeddings), .preset = "false", SHAPES_TENSORS,
     .help = "Each layer adds a second embedding of the token to its attention values."},
    {INTEGER(conv_kernel_size, 0, MAX_TAPS), .preset = "0", SHAPES_TENSORS,
     .help = "The length of a causal convolution over each sublayer's input. 0 turns it off."},

    {.heading = "Rotary embedding", REAL(rope_theta, 0, 1e30), .preset = "0",
     .help = "The base of the rotary embedding's frequencies; 0 means 10000."},
    {REAL(rope_local_theta, 0, 1e30), .preset = "0",
     .help = "That base in the sliding-window layers of gemma3_text; 0 means 10000."},
    {FIELD(rope_pattern, OPTION_TEXT), .most = MAX_PATTERN_LAYERS,
     .help = "Which layers of smollm3 have the rotary embedding, as a pattern that repeats: 1 is "
             "a layer with it, and 0 one without. Unless given it is 1110."},
    {REAL(rope_factor, 0, 1e6), .preset = "0",
     .help = "Extends the context by dividing rotary frequencies by this factor. 0 turns scaling "
             "off."},
    {CHOICE(rope_type, "llama3, linear, yarn"), .preset = "llama3",
     .help = "Which frequencies rope_factor divides: all with linear, and only the low ones with "
             "llama3 and yarn."},
    {REAL(rope_low_freq_factor, 0, 1e6), .preset = "1",
     .help = "With rope_type llama3, a frequency with fewer rotations than this in "
             "rope_original_length positions is scaled in full."},
    {REAL(rope_high_freq_factor, 0, 1e6), .preset = "4",
     .help = "With rope_type llama3, a frequency with more rotations than this is not scaled. "
             "Those between the two limits are scaled in part."},
    {REAL(rope_beta_slow, 0, 1e6), .preset = "1",
     .help = "What rope_low_freq_factor is for llama3, for rope_type yarn."},
    {REAL(rope_beta_fast, 0, 1e6), .preset = "32",
     .help = "What rope_high_freq_factor is for llama3, for rope_type yarn."},
    {REAL(rope_attention_factor, 0, 1e6), .preset = "0",
     .help = "With rope_type yarn, queries and keys are multiplied by this; 0 means 1 + "
             "ln(rope_factor) / 10."},
    {INTEGER(rope_original_length, 1, MAX_SEQUENCE_LENGTH), .preset = "8192",
     .help = "The context length before scaling. With init and yarn, the model's own unless "
             "given."},

    {.heading = "Training", INTEGER(num_iterations, 1, MAX_STEPS), MAY_CHANGE,
     .help = "The run's length in optimizer steps. Raise it to train a finished run further."},
    {REAL(epochs, 1e-9, 1e9), OPTIONAL, MAY_CHANGE,
     .help = "The run's length in passes over the data, in place of num_iterations."},
    {TIME(max_duration), NOT_STORED,
     .help = "The run's length in llm-foundry's notation, such as 4800ba (steps) or 2e8tok "
             "(tokens), in place of num_iterations."},
    {INTEGER(batch_size, 1, MAX_BATCH),
     .help = "Sequences or conversations per step, over all ranks."},
    {INTEGER(device_batch_size, 1, MAX_BATCH), MAY_CHANGE,
     .help = "The most sequences in a micro-batch. A larger batch accumulates gradients over "
             "several."},
    {INTEGER(device_batch_tokens, 1, MAX_SEQUENCE_LENGTH), .preset = "512", MAY_CHANGE,
     .help = "For conversations: about how many tokens are packed into one forward pass. A long "
             "conversation or a long shared prefix gets more."},
    {CHOICE(precision, INFERENCE_PRECISIONS ", float8_tensorwise, float8_rowwise, "
            "float8_rowwise_with_gw_hp, mxfp8"),
     .synonyms = PRECISION_SYNONYMS, .preset = "fp32",
     .help = "The arithmetic of the linear layers' matrix products. auto picks the fastest on "
             "this processor that keeps the loss. Trained weights stay float32."},
    {SWITCH(float8_head), .preset = "false",
     .help = "With a float8 precision, use it for the head too."},
    {SWITCH(recompute), .preset = "false", MAY_CHANGE,
     .help = "Activation checkpointing: keep only each block's input, and recompute the rest in "
             "the backward pass. It takes less memory, and gives the same result up to rounding."},
    {INTEGER(seed, 0, INFINITY), .preset = "0",
     .help = "Decides the initial weights and the order of the data."},
    {INTEGER(threads, 0, MAX_THREADS), .preset = "0", MAY_CHANGE,
     .help = "Threads to use; 0 takes OMP_NUM_THREADS, or else the number of physical cores. The "
             "result does not depend on it."},

    {.heading = "Optimizer", CHOICE(optimizer, "adamw, muon, normuon, dion, dion2, nordion2, lion"),
     .synonyms = "dion3, nordion2, dion_reference, dion, dion_simple, dion, muon_reference, muon",
     .preset = "dion", SHAPES_TENSORS,
     .help = "The optimizer of the blocks' weight matrices. adamw and lion also update all other "
             "weights. dion3 is another name for nordion2."},
    {CHOICE(scalar_opt, "adamw, lion"), .preset = "lion", SHAPES_TENSORS,
     .help = "The optimizer of the other weights: the embedding, the head, norm gains, biases and "
             "convolutions. lion divides the head's learning rate by the square root of "
             "model_dim."},
    {REAL(lr, 0, 1e30), .preset = "0.02", .help = "The learning rate."},
    {REAL(embedding_lr_scale, 0, 1e6), .preset = "1",
     .help = "Multiplies lr for the embedding tables."},
    {REAL(head_lr_scale, 0, 1e6), .preset = "1",
     .help = "Multiplies lr for the head, and so for an embedding that is tied to it."},
    {REAL(mu, 0, 1), .preset = "0.95",
     .help = "The momentum of Muon, NorMuon and Dion; ef_decay in Dion2 and NorDion2."},
    {REAL(beta1, 0, 0.999999), .preset = "0.9", .help = "The first beta of AdamW and Lion."},
    {REAL(beta2, 0, 0.999999), .preset = "0.95", .help = "The second beta of AdamW and Lion."},
    {REAL(muon_beta2, 0, 1), .preset = "0.95",
     .help = "The decay of the per-row second moments in NorMuon and NorDion2."},
    {REAL(epsilon, 0, 1e6), .preset = "1e-08",
     .help = "The optimizer's epsilon, which keeps it from dividing by zero."},
    {REAL(weight_decay, 0, 1e6), .preset = "0.01",
     .help = "Weight decay, applied only to the blocks' weight matrices."},
    {SWITCH(cautious_wd), .preset = "false",
     .help = "Cautious weight decay: decay only the weights that the update moves toward zero. "
             "Not for Dion, Dion2 or NorDion2."},
    {REAL(max_grad_norm, 0, 1e30), .preset = "0",
     .help = "Clip the gradient to this global norm; 0 turns clipping off."},
    {REAL(ortho_fraction, 1e-9, 1), .preset = "0.25",
     .help = "The share of each matrix that is orthogonalized: rank_fraction in Dion, and "
             "fraction in Dion2 and NorDion2."},
    {INTEGER(rank_multiple_of, 1, MAX_MODEL_DIM), .preset = "1",
     .help = "Round Dion's rank up to a multiple of this."},
    {CHOICE(adjust_lr, "spectral_norm, rms_norm, none"), .preset = "spectral_norm",
     .help = "How a matrix's learning rate is scaled by its shape. Dion always uses "
             "spectral_norm."},
    {SWITCH(nesterov), .preset = "true", .help = "Nesterov momentum in Muon and NorMuon."},
    {SWITCH(use_polar_express), .preset = "false",
     .help = "Use the Polar Express coefficients in the Newton-Schulz iteration, in place of "
             "dion's five-step ones."},
    {SWITCH(use_gram_newton_schulz), .preset = "false",
     .help = "The same as use_polar_express, for dion's configurations. Orthic uses the Gram form "
             "of the iteration wherever it is cheaper, whatever this says."},
    {SWITCH(mixed_precision), .preset = "false", SHAPES_TENSORS,
     .help = "Keep the optimizer's state in bfloat16."},
    {SWITCH(sparse_embeddings), .preset = "false", SHAPES_TENSORS,
     .help = "Update only the rows of the embedding tables that a batch used, with row-wise "
             "Adagrad. It needs a higher embedding_lr_scale."},
    {REAL(sparse_epsilon, 0, 1e6), .preset = "0.0001",
     .help = "The epsilon of that Adagrad. A row whose gradients stay below it, as a rare "
             "n-gram's do, moves less."},
    {REAL(average_ratio, 0, 1), .preset = "0", SHAPES_TENSORS,
     .help = "Weight averaging: the final model is the mean of the weights over this last share "
             "of the steps. Sparse embeddings are not averaged."},

    {.heading = "Schedule", REAL(warmup_ratio, 0, 1), .preset = "0.01",
     .help = "The share of the steps over which the learning rate rises from zero, if "
             "scheduler.name is ratios."},
    {REAL(warmdown_ratio, 0, 1), .preset = "0.2",
     .help = "The last share of the steps, over which the learning rate falls to zero, if "
             "scheduler.name is ratios."},
    {CHOICE(scheduler.name, "ratios, inv_sqrt_with_warmup, constant_with_warmup, "
            "linear_decay_with_warmup, cosine_with_warmup, warmup_stable_decay"),
     .synonyms = "wsd, warmup_stable_decay", .preset = "ratios", .alias = "scheduler",
     .help = "The learning-rate schedule. ratios takes the two keys above, and each of the others "
             "takes some of the keys below."},
    {TIME(scheduler.t_warmup), .alias = "scheduler.warmup_steps", .help = "The warmup's length."},
    {TIME(scheduler.t_scale), .help = "The time scale of the decay in inv_sqrt_with_warmup."},
    {TIME(scheduler.t_cooldown), .help = "The cooldown's length."},
    {TIME(scheduler.t_max), MAY_CHANGE, .alias = "scheduler.total_steps",
     .help = "Where the schedule ends; at the end of the run unless given."},
    {FACTOR(scheduler.alpha_f_decay),
     .help = "The multiple of lr that the decay of inv_sqrt_with_warmup tends to; 0 unless given."},
    {FACTOR(scheduler.alpha_f_cooldown),
     .help = "The multiple of lr at which the cooldown of inv_sqrt_with_warmup ends; 0 unless "
             "given."},
    {FACTOR(scheduler.alpha),
     .help = "The multiple of lr that constant_with_warmup holds; 1 unless given."},
    {FACTOR(scheduler.alpha_i),
     .help = "The multiple of lr at which the decay of linear_decay_with_warmup starts; 1 unless "
             "given."},
    {FACTOR(scheduler.alpha_f), .alias = "scheduler.min_lr_factor",
     .help = "The multiple of lr at which the linear, cosine and warmup_stable_decay schedules "
             "end; 0 unless given."},
    {REAL(scheduler.decay_ratio, 0, 1), OPTIONAL,
     .help = "The share of the steps that warmup_stable_decay decays over; all after the warmup "
             "unless given."},
    {CHOICE(scheduler.decay_type, "linear, sqrt, cosine"), OPTIONAL,
     .help = "The shape of the decay in warmup_stable_decay; linear unless given."},

    {.heading = "Logs and checkpoints", INTEGER(log_every, 1, MAX_STEPS), .preset = "10",
     MAY_CHANGE, .help = "Steps between log lines."},
    {INTEGER(val_loss_every, 0, MAX_STEPS), MAY_CHANGE,
     .help = "Steps between validations; 0 validates only at the end."},
    {INTEGER(val_tokens, 1, INFINITY), MAY_CHANGE,
     .help = "The most tokens that a validation uses."},
    {INTEGER(val_sample_tokens, 0, INFINITY), .preset = "0", MAY_CHANGE,
     .help = "A smaller maximum than val_tokens for all validations but the last, to make them "
             "quicker; 0 means val_tokens."},
    {REAL(checkpoint_minutes, 0, INFINITY), .preset = "5", MAY_CHANGE,
     .help = "Minutes between checkpoints; 0 turns the timer off."},
    {INTEGER(checkpoint_freq, 0, MAX_STEPS), .preset = "0", MAY_CHANGE,
     .help = "Steps between checkpoints, in addition to the timer; 0 turns that off."},
    {INTEGER(keep_checkpoints, 0, MAX_STEPS), .preset = "2", MAY_CHANGE,
     .help = "How many of the latest checkpoints to keep, beside the best one and the one where "
             "the cooldown began. With 0, a finished run keeps only its final model."},
    {SWITCH(debug), .preset = "false", NOT_STORED,
     .help = "A quick trial: 20 steps with batch_size 2 and device_batch_size 1, and validation "
             "on two sequences."},
    {SWITCH(time_optimizer), .preset = "false", NOT_STORED,
     .help = "At the end, report how a step's time divides between the gradients and the "
             "optimizer."},

    {.heading = "Several processes", SWITCH(replicate_mesh_grad_sync), .preset = "false",
     .help = "With Dion under MPI, the ranks exchange its low-rank factors in place of the whole "
             "gradients."},
    {INTEGER(dp_size, 0, MAX_BATCH), .preset = "0", NOT_STORED,
     .help = "The number of data-parallel ranks; 0 takes mpirun's. With 1, each process that "
             "mpirun starts trains alone."},
    {INTEGER(fs_size, 1, MAX_BATCH), .preset = "1", NOT_STORED,
     .help = "FSDP shards, for dion's configurations. The command accepts only 1."},
    {INTEGER(tp_size, 1, MAX_BATCH), .preset = "1", NOT_STORED,
     .help = "Tensor-parallel shards, for dion's configurations. The command accepts only 1."},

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

bool settings_agree_on(const run_settings *a, const run_settings *b, const char *key) {
    return strcmp(setting_text(a, key).text, setting_text(b, key).text) == 0;
}

/* The table lists the optimizers in the order of their numbers. */
orthic_algorithm settings_algorithm(const run_settings *settings) {
    return (orthic_algorithm)settings->optimizer;
}

void settings_note_ignored(run_settings *settings, const char *key) {
    char *names = settings->ignored_keys.text;
    if (!strstr(names, key))
        text_append(names, OPTION_TEXT_BYTES, "%s%s", *names ? ", " : "", key);
}
