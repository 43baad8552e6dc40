/* A run in memory. plan.c decides what it will do, with plan_model.c for the model and its data;
 * memory.c allocates, and loop.c trains. */
#pragma once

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
    ownership *owners;
    orthic_context *context;
    void *memory; /* holds the weights, the gradients, the batch and the optimizer's state */
    float *weights, *grads;
    token_batch batch;
    model_optimizer optimizer;
    transformer *net;
    int64_t timed_steps;
    double gradient_seconds, optimizer_seconds;
    double loss_at_step_0; /* of validation; 0 unless this process measured it */
} trainer;

/* Settles the settings, the data and the state to start from, and checks them against a run that
 * is in the folder. Writes nothing. A dry run needs no paths and takes no lock. */
orthic_status trainer_plan(trainer *t, const orthic_settings *given, bool dry_run,
                           orthic_error *error);

/* Refuses a rank whose settings, data, state or weights differ from the first's. All call it. */
orthic_status check_ranks_match(trainer *t, orthic_error *error);

/* Reads the description of the model that `init` names, and resolves the settings over its own. */
orthic_status plan_fine_tuning(trainer *t, const orthic_settings *given, orthic_error *error);

/* Completes the model's description from the settings, and opens the data if there is any. */
orthic_status plan_model_and_data(trainer *t, orthic_error *error);

/* orthic_train. `is_reported` says that another rank has the same error, and should print it. */
orthic_status trainer_run(const orthic_settings *given, const orthic_callbacks *callbacks,
                          bool *is_reported, orthic_error *error);

/* The settings and the schedule that orthic_train would follow. */
orthic_status planned_schedule(const orthic_settings *given, run_settings *settings,
                               orthic_schedule *schedule, orthic_error *error);

/* False, and no change, if nothing is there. */
bool make_absolute(option_text *path);

/* What the process will hold, beside mapped shards. */
int64_t trainer_bytes(const trainer *t);
/* Refuses more than is available, with the key to lower. */
orthic_status trainer_check_memory(const trainer *t, orthic_error *error);
orthic_status trainer_allocate(trainer *t, orthic_error *error);

void trainer_describe(const trainer *t);
void trainer_conclude(const trainer *t);

/* Trains from the state's step to the last, and saves. */
orthic_status trainer_loop(trainer *t, orthic_error *error);

/* The same steps without validation and files. */
orthic_status trainer_steps(trainer *t, orthic_error *error);

/* A whole run of those, on generated tokens unless there is data. */
orthic_status trainer_try_out(const orthic_settings *given, const orthic_callbacks *callbacks,
                              orthic_error *error);

static inline checkpoint_tensors tensors_of(trainer *t) {
    return (checkpoint_tensors){&t->model, t->weights, &t->optimizer};
}
