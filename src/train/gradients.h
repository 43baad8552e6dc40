/* The gradient of a step's batch, from as many passes of the model as that takes. */
#pragma once

#include "train/trainer.h"

typedef struct {
    double loss;   /* this rank's share of the mean over the batch's tokens in the loss */
    double tokens; /* of the whole batch */
    double flops;  /* this rank's */
} step_result;

/* The last backward pass starts the reduce-scatter of the gradient. */
orthic_status accumulate_gradients(trainer *t, step_result *result, orthic_error *error);
