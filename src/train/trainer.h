/* A run in memory: what its plan, its loop and its checkpoints share. */
#pragma once

#include "distributed/sync.h"
#include "model/packed_weights.h"
#include "model/transformer.h"
#include "optim/schedule.h"
#include "report/events.h"
#include "train/batches.h"
#include "train/checkpoint/checkpoints.h"
#include "train/checkpoint/run_folder.h"

typedef struct {
    orthic_callbacks callbacks;
    double started; /* system_seconds */
    option_text out;
    run_folder folder;
    run_state state;  /* with the settings in force */
    path_text source; /* the checkpoint to start from, or empty */
    path_text init;   /* or else the model to start from, or empty */
    corpus data;
    orthic_schedule schedule;
    model_description model;

    rank_group ranks;
    trained_tensors trained;
    orthic_context *context;
    void *memory; /* holds the weights, the gradients, the batch and the optimizer's state */
    parameter_table parameters;
    packing_request packing;
    int64_t packed_bytes; /* 0 without packed copies */
    token_batch batch;
    model_optimizer optimizer;
    sync_strategy sync;
    transformer *net;
    int64_t timed_steps;
    double gradient_seconds, optimizer_seconds;
    double loss_at_step_0; /* of validation; 0 unless this process measured it */
} trainer;

/* In a micro-batch. */
static inline int64_t trainer_sequences_at_once(const trainer *t) {
    const run_settings *s = &t->state.settings;
    return min_i64(ceil_div(s->batch_size, t->ranks.count), s->device_batch_size);
}

static inline checkpoint_tensors tensors_of(trainer *t) {
    return (checkpoint_tensors){.model = &t->model,
                                .parameters = &t->parameters,
                                .state = {.optimizer = &t->optimizer,
                                          .ranks = &t->ranks,
                                          .staging = t->parameters.grads,
                                          .sums = t->parameters.weights}};
}
