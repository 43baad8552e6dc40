/* A run in memory: what its plan, its loop and its checkpoints share. */
#pragma once

#include "data/conversations/conversation_set.h"
#include "data/conversations/packing.h"
#include "distributed/sync.h"
#include "model/packed_weights.h"
#include "model/transformer.h"
#include "optim/schedule.h"
#include "report/events.h"
#include "settings/config_effects.h"
#include "train/batches.h"
#include "train/checkpoint/checkpoints.h"
#include "train/checkpoint/run_folder.h"

typedef struct {
    orthic_callbacks callbacks;
    double started; /* system_seconds */
    option_text out;
    run_folder folder;
    run_state state;               /* with the settings in force */
    config_effects config_effects; /* of a new run */
    path_text source;              /* the checkpoint to start from, or empty */
    path_text init;                /* or else the model to start from, or empty */
    corpus data;                   /* or, with state.has_conversations: */
    conversation_set conversations;
    length_profile profile;
    orthic_schedule schedule;
    model_description model;
    model_description exported; /* the same, as it is saved */
    int32_t *token_bytes;       /* NULL, or each token's length, for bits per byte */

    rank_group ranks;
    trained_tensors trained;
    orthic_context *context;
    void *memory; /* holds the weights, the gradients, the batch and the optimizer's state */
    parameter_table parameters;
    packing_request packing;
    int64_t packed_bytes; /* 0 without packed copies */
    token_batch batch;    /* for a corpus */
    conversation_packer packer;
    model_optimizer optimizer;
    sync_strategy sync;
    transformer *net;
    int64_t timed_steps;
    double gradient_seconds, optimizer_seconds;
    double loss_at_step_0; /* of validation; 0 unless this process measured it */
} trainer;

static inline text_rules settings_text_rules(const run_settings *s) {
    return (text_rules){.text_field = s->text_field.text,
                        .raw_bytes = s->raw_bytes,
                        .skip_bad_rows = s->skip_bad_rows};
}

static inline text_rules trainer_text_rules(const trainer *t) {
    text_rules rules = settings_text_rules(&t->state.settings);
    rules.names_field = t->state.names_field;
    rules.follows_release_0_1 = t->state.data_rules == DATA_RULES_OF_0_1;
    return rules;
}

/* In sequences or conversations, on one rank. */
static inline int64_t trainer_micro_batch_size(const trainer *t) {
    const run_settings *s = &t->state.settings;
    return min_i64(ceil_div(s->batch_size, t->ranks.count), s->device_batch_size);
}

static inline pack_limits trainer_pack_limits(const trainer *t, int64_t conversations) {
    return pack_limits_for(t->profile, conversations, t->state.settings.device_batch_tokens,
                           model_keeps_rows_apart(&t->model.config));
}

/* The most tokens in one forward pass, with a micro-batch of so many sequences. */
static inline int64_t trainer_rows(const trainer *t, int64_t sequences) {
    return t->state.has_conversations ? trainer_pack_limits(t, sequences).rows
                                      : size_mul(sequences, t->model.config.sequence_length);
}

/* 0 without data. */
static inline int64_t trainer_steps_per_epoch(const trainer *t) {
    const run_settings *s = &t->state.settings;
    if (t->state.has_conversations)
        return ceil_div(conversation_count(&t->conversations.train), s->batch_size);
    return t->data.count > 0 ? steps_per_epoch(&t->data, s) : 0;
}

static inline checkpoint_tensors tensors_of(trainer *t) {
    return (checkpoint_tensors){.context = t->context,
                                .model = &t->model,
                                .exported = &t->exported,
                                .parameters = &t->parameters,
                                .state = {.optimizer = &t->optimizer,
                                          .ranks = &t->ranks,
                                          .staging = t->parameters.grads,
                                          .sums = t->parameters.weights}};
}
