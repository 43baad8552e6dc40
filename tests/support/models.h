/* Small models and batches for the tests of src/model. */
#pragma once

#include "model/initialize.h"
#include "model/objective.h"
#include "model/tensors.h"
#include "support/arrays.h"

enum { VOCAB = 101, WIDTH = 60, LENGTH = 70, SEQUENCES = 5 };

model_config small_config(const model_family *family, int64_t layers);

/* One of each kind: dion, a mixture, llama with grouped queries and biases, a tied gpt2,
 * a gemma3_text with windows, and an olmoe. */
enum { VARIANTS = 6 };
model_config config_variant(int index);

/* An initialized table in a guarded array, whose gradients are NaN. The filter is as for
 * parameter_table_set_trainable. The caller destroys it. */
parameter_table table_of(const model_config *config, parameter_filter *filter, void *user);

/* Sequences of those lengths, whose tokens follow a fixed pattern and whose positions start at 0.
 */
token_batch packed_batch(const int64_t *lengths, int64_t sequences);
token_batch equal_batch(void); /* SEQUENCES of LENGTH */
token_batch batch_slice(const token_batch *batch, int64_t first, int64_t sequences);

/* With just enough room for the batch. */
transformer *transformer_for(orthic_context *on, const model_config *config,
                             const parameter_table *table, const token_batch *batch,
                             transformer_use use);

double loss_of(transformer *net, const token_batch *batch);

/* Forward, cross-entropy times `weight`, and backward. Returns the loss. */
double run_step(transformer *net, const token_batch *batch, float weight, backward_options options);

/* A copy of the table's gradients after one step on a new transformer. */
float *gradients_of(orthic_context *on, const model_config *config, const parameter_table *table,
                    const token_batch *batch, transformer_use use);

/* Compares the gradients of a lower precision with those of float32, tensor by tensor. Rounding
 * adds noise that is nearly orthogonal to a gradient, but a wrong scale or a missing term changes
 * the part along it. So that part has a far tighter bound than the noise. */
void assert_only_rounding_differs(const parameter_table *table, precision_kind precision,
                                  const float *got, const float *exact);
